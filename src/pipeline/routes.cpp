#include "pipeline/routes.h"

namespace walferry {

void RouteTable::Routes::remove(const Feed* feed) {
  const auto old = by_feed.extract(feed);
  if (!old) return;
  for (const postgres::Oid table : old.mapped()->shape.streamed_tables())
    by_table[table].erase(feed);
}

void RouteTable::set(const RoutePtr& route) {
  const Feed* feed = route->feed.get();
  routes_.with([&](Routes& routes) {
    routes.remove(feed);
    routes.by_feed[feed] = route;
    for (const postgres::Oid table : route->shape.streamed_tables())
      routes.by_table[table][feed] = route;
  });
  ++generation_;
}

void RouteTable::remove(const Feed& feed) {
  routes_.with([&](Routes& routes) { routes.remove(&feed); });
  ++generation_;
}

std::vector<RoutePtr> RouteTable::find(postgres::Oid table) {
  std::vector<RoutePtr> found;
  routes_.with([&](Routes& routes) {
    for (const auto& [feed, route] : routes.by_table[table]) found.push_back(route);
  });
  return found;
}

}  // namespace walferry
