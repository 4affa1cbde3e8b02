#include "stream/binding.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/column_diff.h"
#include "model/values.h"

namespace walferry {
namespace {

using postgres::Field;
using postgres::Relation;
using postgres::RowChange;

constexpr const char* kUnknownColumns = "it had columns that walferry did not get to see";
constexpr const char* kWeakIdentity = "its replica identity did not cover its key for a while";

bool is_sent_as(const Layout::Attribute& known, const Relation::Attribute& sent) {
  return known.name == sent.name && known.type == sent.type && known.modifier == sent.modifier;
}

// An inheritance child has the columns in an order of its own, and may have more.
bool describes(const Route& route, const Layout& layout, const Relation& relation) {
  if (!route.spec.has_child_column()) {
    return std::ranges::equal(layout.attributes, relation.attributes, is_sent_as);
  }
  const std::set<std::string>& own_columns = route.shape.leaves.at(relation.oid).own_columns;
  std::size_t matched = 0;
  for (const Relation::Attribute& sent : relation.attributes) {
    const auto is_it = [&](const Layout::Attribute& known) { return is_sent_as(known, sent); };
    if (std::ranges::any_of(layout.attributes, is_it)) {
      ++matched;
    } else if (!own_columns.contains(sent.name)) {
      return false;
    }
  }
  return matched == layout.attributes.size();
}

bool has_width(const RowChange& change, std::size_t width) {
  const bool deletes = change.operation == RowChange::Operation::kDelete;
  return (deletes ? change.before : change.after).size() == width &&
         (change.before.empty() || change.before.size() == width);
}

bool has_text(const std::vector<Field>& tuple, std::size_t field) {
  return !tuple.empty() && tuple[field].state == Field::State::kText;
}

}  // namespace

Binding::Binding(RoutePtr route, const Relation& relation)
    : route_(std::move(route)),
      accept_from_(route_->accept_from),
      width_(relation.attributes.size()) {
  if (route_->spec.has_child_column()) {
    child_ = std::to_string(relation.oid);
    // A new child is loaded by itself, and may not have been a child before it was seen.
    const auto seen = route_->recent_leaves.find(relation.oid);
    if (seen != route_->recent_leaves.end()) accept_from_ = std::max(accept_from_, seen->second);
  }
  // Among these layouts a name stands for one column, so any that matches will do.
  const auto& earlier = route_->earlier_layouts;
  const auto match = std::find_if(earlier.rbegin(), earlier.rend(), [&](const Layout& layout) {
    return describes(*route_, layout, relation);
  });
  if (describes(*route_, route_->shape.layout, relation)) {
    bind(route_->shape.layout, relation);
  } else if (match != earlier.rend()) {
    bind(*match, relation);
    until_ = match->until;
  } else {
    problem_ = kUnknownColumns;
    return;
  }
  // A partitioned table's own identity is not the one that counts.
  if (!route_->shape.partitioned && !identity_suffices(relation)) problem_ = kWeakIdentity;
}

void Binding::bind(const Layout& layout, const Relation& relation) {
  std::vector<ColumnId> ids;
  for (const Column& column : route_->spec.columns) {
    if (is_hidden(column.id)) ids.push_back(column.id);
    const Layout::Attribute* listed = with_id(layout.attributes, column.id);
    if (listed == nullptr) continue;
    const auto sent =
        std::ranges::find(relation.attributes, listed->name, &Relation::Attribute::name);
    Place place{static_cast<std::size_t>(sent - relation.attributes.begin()), &column, {}};
    if (route_->shape.labels.contains(column.id)) {
      auto& labels = place.labels.emplace();
      for (const auto& [oid, label] : route_->shape.labels.at(column.id))
        labels.emplace_back(label);
      std::ranges::sort(labels);
    }
    if (method_ == Method::kKey ? column.locates : method_ == Method::kMultiset) {
      locating_names_.push_back(sent->name);
    }
    places_.push_back(std::move(place));
    ids.push_back(column.id);
  }
  columns_ = std::make_shared<const std::vector<ColumnId>>(std::move(ids));
}

bool Binding::identity_suffices(const Relation& relation) const {
  return std::ranges::all_of(locating_names_, [&](const std::string& name) {
    const auto sent = std::ranges::find(relation.attributes, name, &Relation::Attribute::name);
    return sent != relation.attributes.end() && sent->identity;
  });
}

// A partition can lose rows without a word in the stream, so its keys are cleared when it is seen
// to come, change or go. That finds this change's row only if the partition had the bounds that
// were seen, which it need not have had before it was last attached, or once it is gone.
bool Binding::knows_bounds(postgres::Oid partition, const postgres::Commit& commit) const {
  const auto leaf = route_->shape.leaves.find(partition);
  if (leaf == route_->shape.leaves.end()) return false;
  const auto seen = route_->recent_leaves.find(partition);
  const postgres::Xid attached_by = leaf->second.attached_by;
  return seen == route_->recent_leaves.end() || commit.lsn >= seen->second || attached_by == 0 ||
         static_cast<std::int32_t>(commit.xid - attached_by) >= 0;
}

bool Binding::has_labels(const Place& place, std::string_view text) const {
  const bool hashed = !place.column->hashed.empty();
  const auto known = [&](Cell label) {
    const std::string hash = label && hashed ? route_->channel->secret.hash(*label) : "";
    return !label ||
           std::ranges::binary_search(*place.labels, hashed ? std::string_view(hash) : *label);
  };
  if (!place.column->type.array && known(text)) return true;
  // A hashed column's type does not say whether the source's is an array.
  values::ArraySplitter splitter;
  return (hashed || place.column->type.array) && splitter.split(text) &&
         std::ranges::all_of(splitter.elements(), known);
}

std::size_t Binding::text_size(const RowChange& change) const {
  std::size_t size = 0;
  if (change.after.empty()) return size;
  for (const Place& place : places_) size += change.after[place.field].text.size();
  return size;
}

std::optional<std::string> Binding::misfit(const postgres::Commit& commit, const RowChange& change,
                                           const Relation* partition) const {
  if (problem_) return problem_;
  if (commit.lsn >= until_) return kUnknownColumns;
  const bool deletes = change.operation == RowChange::Operation::kDelete;
  if (!has_width(change, width_)) return kUnknownColumns;
  if (method_ != Method::kKey && !has_whole_rows(change)) return kWeakIdentity;
  // What has happened to a row since matters only if no reload is about to replace it.
  const bool lasts = commit.lsn >= route_->exact_from;
  if (partition != nullptr && route_->shape.partitioned) {
    if (lasts && commit.lsn >= route_->strays_below && !knows_bounds(partition->oid, commit)) {
      return kStrayRow;
    }
    if (!identity_suffices(*partition)) return kWeakIdentity;
  }
  for (const Place& place : places_) {
    const Column& column = *place.column;
    if (column.locates && !change.before.empty() && !has_text(change.before, place.field)) {
      return kWeakIdentity;
    }
    if (deletes) continue;
    const Field& field = change.after[place.field];
    if (field.state == Field::State::kText) {
      if (lasts && place.labels && !has_labels(place, field.text)) {
        return fmt::format("an enum label of {} was renamed", column.name);
      }
    } else if (field.state == Field::State::kNull) {
      if (!column.nullable) return fmt::format("{} was nullable for a while", column.name);
    } else if (column.locates && change.before.empty()) {
      return "a large key value was left out of the stream";
    }
  }
  return std::nullopt;
}

// With no key, there is no way to ask the source for a value that the stream has left out.
bool Binding::has_whole_rows(const RowChange& change) const {
  if (change.before.empty() != (change.operation == RowChange::Operation::kInsert)) return false;
  const std::vector<Field>& first = change.before.empty() ? change.after : change.before;
  return std::ranges::none_of(places_, [&](const Place& place) {
    return first[place.field].state == Field::State::kUnchanged;
  });
}

void Binding::add_without_key(Version version, postgres::Xid xid, std::uint64_t number,
                              const RowChange& change, RowHasher& hasher, Chunk& chunk) const {
  const auto add_row = [&](const std::vector<Field>& tuple, bool removes) {
    const auto value_at = [&](const Place& place) {
      const bool unchanged = tuple[place.field].state == Field::State::kUnchanged;
      const Field& field = (unchanged ? change.before : tuple)[place.field];
      return field.state == Field::State::kText ? Cell(field.text) : Cell();
    };
    for (const Place& place : places_) {
      // The row's hash has no key, so anyone could test a guess of a plain value against it.
      const Cell value = value_at(place);
      if (value && !place.column->hashed.empty()) {
        hasher.add(*place.column, route_->channel->secret.hash(*value));
      } else {
        hasher.add(*place.column, value);
      }
    }
    const RowIdentity identity{removes, hasher.finish(), 0, number++};
    chunk.rows.add_row(version, false);
    if (!child_.empty()) chunk.rows.add(child_);
    identity.add_to(chunk.rows, with_removals_);
    for (const Place& place : places_) chunk.rows.add(value_at(place));
    return identity;
  };
  TableChannel& channel = *route_->channel;
  if (!change.before.empty()) {
    add_row(change.before, true);
    channel.last_removal = version.commit_lsn();
  }
  if (change.after.empty()) return;
  const RowIdentity added = add_row(change.after, false);
  if (method_ == Method::kInserts) {
    channel.insert_sum.add({version.commit, added.number}, xid, added.hash.checksum());
  }
}

bool Binding::moved(const RowChange& change) const {
  return !change.before.empty() && std::ranges::any_of(places_, [&](const Place& place) {
    return place.column->locates && has_text(change.after, place.field) &&
           change.after[place.field].text != change.before[place.field].text;
  });
}

void Binding::add(Version version, const RowChange& change, Chunk& chunk) const {
  RowBatch& rows = chunk.rows;
  const bool deletes = change.operation == RowChange::Operation::kDelete;
  if (deletes || moved(change)) {
    // Keys that differ here can be equal in the destination, as 0 and -0 are. One less is still
    // above every earlier change, and lets the new row win.
    rows.add_row({version.commit, deletes ? version.change : version.change - 1}, true);
    if (!child_.empty()) rows.add(child_);
    for (const Place& place : places_) {
      rows.add(place.column->locates ? Cell(change.before[place.field].text) : Cell());
    }
    if (deletes) return;
  }
  rows.add_row(version, false);
  if (!child_.empty()) rows.add(child_);
  const std::size_t first = rows.width() - places_.size();
  for (std::size_t at = 0; at < places_.size(); ++at) {
    const std::size_t field = places_[at].field;
    const Field::State state = change.after[field].state;
    if (state == Field::State::kText) {
      rows.add(change.after[field].text);
    } else if (state == Field::State::kUnchanged && has_text(change.before, field)) {
      rows.add(change.before[field].text);
    } else {
      if (state == Field::State::kUnchanged) chunk.unknown.push_back({rows.rows() - 1, first + at});
      rows.add(std::nullopt);
    }
  }
}

}  // namespace walferry
