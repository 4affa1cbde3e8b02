#include "pipeline/routes.h"

namespace walferry {

void RouteTable::set(const RoutePtr& route) {
  routes_.with([&](auto& routes) { routes[route->feed->table][route->feed.get()] = route; });
  ++generation_;
}

void RouteTable::remove(const Feed& feed) {
  routes_.with([&](auto& routes) { routes[feed.table].erase(&feed); });
  ++generation_;
}

std::vector<RoutePtr> RouteTable::find(postgres::Oid table) {
  std::vector<RoutePtr> found;
  routes_.with([&](auto& routes) {
    for (const auto& [feed, route] : routes[table]) found.push_back(route);
  });
  return found;
}

}  // namespace walferry
