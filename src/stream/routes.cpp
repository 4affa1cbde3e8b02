#include "stream/routes.h"

namespace walferry {

void RouteTable::Routes::remove(const TableChannel* channel) {
  const auto old = by_channel.extract(channel);
  if (!old) return;
  for (const postgres::Oid table : old.mapped()->shape.streamed_tables())
    by_table[table].erase(channel);
}

void RouteTable::set(const RoutePtr& route) {
  const TableChannel* channel = route->channel.get();
  routes_.with([&](Routes& routes) {
    routes.remove(channel);
    routes.by_channel[channel] = route;
    for (const postgres::Oid table : route->shape.streamed_tables())
      routes.by_table[table][channel] = route;
  });
  ++generation_;
}

void RouteTable::remove(const TableChannel& channel) {
  routes_.with([&](Routes& routes) { routes.remove(&channel); });
  ++generation_;
}

std::vector<std::shared_ptr<TableChannel>> RouteTable::channels() {
  std::vector<std::shared_ptr<TableChannel>> found;
  routes_.with([&](Routes& routes) {
    for (const auto& [channel, route] : routes.by_channel) found.push_back(route->channel);
  });
  return found;
}

std::vector<RoutePtr> RouteTable::find(postgres::Oid table) {
  std::vector<RoutePtr> found;
  routes_.with([&](Routes& routes) {
    for (const auto& [channel, route] : routes.by_table[table]) found.push_back(route);
  });
  return found;
}

}  // namespace walferry
