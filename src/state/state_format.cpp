#include "state/state_format.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/schema_json.h"

namespace walferry {

using nlohmann::json;

void to_json(json& document, const KeyBound& bound) {
  document = {{"column", bound.column}, {"one_of", bound.one_of}};
  if (bound.from) document["from"] = *bound.from;
  if (bound.below) document["below"] = *bound.below;
  document["closed"] = bound.closed;
}

void from_json(const json& document, KeyBound& bound) {
  bound = {document.at("column"), document.at("one_of"), {}, {}, document.at("closed")};
  if (document.contains("from")) bound.from = document.at("from");
  if (document.contains("below")) bound.below = document.at("below");
}

namespace postgres {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KeyRegion, bounds, exact)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PublicationVersion, row, owner, options, stamp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Commit, lsn, xid, time)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Extent, leaf, file, pages, pages_per_range, by_hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ServerRun, started, standby)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Snapshot, until, next, running)
}  // namespace postgres

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnprovenCommit, lsn, latest_time)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout::Attribute, id, name, type, modifier)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout, attributes, until)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LeafShape, file, link, attached_by, polled,
                                                own_columns, keys, is_default)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shape, oid, partitioned, layout, labels, inner_types, excluded,
                                   last_column, column_stamp, key_stamp, membership, leaves)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ExclusionRecord::Table, oid, name, gone, selected,
                                                other_names, withheld, columns, listed, unlisted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cut, load, snapshot)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ending, version, time)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Baseline, load, exact_from, exact_at, whole)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HistoryGap, from, to)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HistoryRecord, sealed, sealed_at, endings, baselines, gaps,
                                   kept_from, in_snapshot, unions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KeptRecord::Earlier, id, source, specs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(KeptRecord, below, had_leaves, loaded_at, earlier,
                                                stashes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RangeSet, all_below, others)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Requests, paused, resync_all, resync_tables,
                                                retype_all, retype_tables)

namespace {

// Each document's fields are listed once, for both directions.
struct FieldWriter {
  json& object;

  void operator()(const char* name, const auto& value) const { object[name] = value; }
  template <typename T>
  void operator()(const char* name, const std::optional<T>& value) const {
    if (value) object[name] = *value;
  }
  // For a field that earlier releases did not write.
  template <typename T>
  void if_set(const char* name, const T& value) const {
    if (value != T{}) object[name] = value;
  }
};

struct FieldReader {
  const json& object;

  void operator()(const char* name, auto& value) const { object.at(name).get_to(value); }
  template <typename T>
  void operator()(const char* name, std::optional<T>& value) const {
    if (object.contains(name)) object.at(name).get_to(value.emplace());
  }
  void if_set(const char* name, auto& value) const {
    if (object.contains(name)) object.at(name).get_to(value);
  }
};

void checkpoint_fields(const auto& field, auto& checkpoint) {
  field("system", checkpoint.system);
  field("timeline", checkpoint.timeline);
  field("position", checkpoint.position.lsn);
  field("last_commit", checkpoint.position.last_commit);
  field("read_horizon", checkpoint.read_horizon);
  field("publication", checkpoint.publication);
  field("publication_oid", checkpoint.publication_oid);
  field("gap", checkpoint.gap);
  field("gap_kind", checkpoint.gap_kind);
  field("server", checkpoint.server);
  field("unproven", checkpoint.unproven);
  field("publication_version", checkpoint.publication_version);
  field.if_set("idle_from", checkpoint.position.idle_from);
  field.if_set("mending", checkpoint.mending);
  field.if_set("insert_publication", checkpoint.insert_publication);
}

void load_fields(const auto& field, auto& load) {
  field("version", load.version);
  field("whole", load.whole);
  field("reload", load.reload);
  field("leaves", load.leaves);
  field("extents", load.extents);
  field("done", load.done);
  field.if_set("lost", load.lost);
  field.if_set("time", load.time);
}

void table_fields(const auto& field, auto& table) {
  field("source_table", table.source_table);
  field("spec", table.spec);
  field("shape", table.shape);
  field("earlier_layouts", table.earlier_layouts);
  field("recent_leaves", table.recent_leaves);
  field("target_id", table.target_id);
  field("epoch", table.epoch);
  field("floor", table.floor);
  field("stale", table.stale);
  field("loaded", table.loaded);
  field("unloaded_leaves", table.unloaded_leaves);
  field("altering_from", table.altering_from);
  field("unexposed", table.unexposed);
  field("unswept", table.unswept);
  field("checksum", table.checksum);
  field("altering_to", table.altering_to);
  field("exposed_floor", table.exposed_floor);
  field.if_set("continuous", table.continuous);
  field.if_set("truncations", table.truncations);
  field.if_set("lost", table.lost);
  field.if_set("method", table.shape.method);
  field.if_set("narrowed", table.shape.narrowed);
  field.if_set("hashed", table.shape.hashed);
  field.if_set("cuts", table.cuts);
  field.if_set("summed_up_to", table.summed_up_to);
  field.if_set("write_counts", table.write_counts);
  field.if_set("equal_at", table.equal_at);
  field.if_set("history", table.history);
  field.if_set("kept", table.kept);
}

void exclusion_fields(const auto& field, auto& exclusions) {
  field("system", exclusions.system);
  field("tables", exclusions.tables);
  field("aliases", exclusions.aliases);
  field("matched", exclusions.matched);
  field("hashed_tables", exclusions.hashed_tables);
  field.if_set("hashed_aliases", exclusions.hashed_aliases);
}

StateEntry entry_of(std::string key, json document) {
  document["format"] = kStateFormat;
  return {std::move(key), dump_exactly(std::move(document)), 0};
}

std::string table_key(const std::string& slot, const TableKey& table) {
  json name = table.name;
  if (table.record_source) name.push_back(*table.record_source);
  return slot + "/table/" + dump_exactly(std::move(name));
}

}  // namespace

StateEntry encode_state(const std::string& slot, const Checkpoint& checkpoint) {
  json document;
  checkpoint_fields(FieldWriter{document}, checkpoint);
  return entry_of(slot + "/checkpoint", std::move(document));
}

StateEntry encode_state(const std::string& slot, const TableRecord& table) {
  json document;
  table_fields(FieldWriter{document}, table);
  if (table.load) load_fields(FieldWriter{document["load"]}, *table.load);
  return entry_of(table_key(slot, key_of(table.spec)), std::move(document));
}

StateEntry encode_state(const std::string& slot, const Requests& requests) {
  return entry_of(slot + "/requests", requests);
}

StateEntry encode_state(const std::string& slot, const ExclusionRecord& exclusions) {
  json document;
  exclusion_fields(FieldWriter{document}, exclusions);
  return entry_of(slot + "/exclusions", std::move(document));
}

StateEntry encode_owner(const std::string& slot, const std::string& owner) {
  return entry_of(slot + "/owner", {{"owner", owner}});
}

StateEntry erase_state(const std::string& slot, const TableKey& table) {
  return {table_key(slot, table), "", 0};
}

void decode_state(const std::string& slot, const StateEntry& entry, SourceRecord& record) {
  if (entry.value.empty()) return;
  try {
    const json document = parse_exactly(entry.value);
    if (const int format = document.at("format"); format > kStateFormat) {
      fail(Fault::kConfig,
           "the stored state {} has format {}, and this walferry reads up to {}; use a newer one",
           entry.key, format, kStateFormat);
    }
    if (entry.key == slot + "/checkpoint") {
      checkpoint_fields(FieldReader{document}, record.checkpoint.emplace());
    } else if (entry.key == slot + "/requests") {
      document.get_to(record.requests);
    } else if (entry.key == slot + "/exclusions") {
      exclusion_fields(FieldReader{document}, record.exclusions);
    } else if (entry.key == slot + "/owner") {
      document.at("owner").get_to(record.owner);
    } else if (entry.key.starts_with(slot + "/table/")) {
      TableRecord table;
      table_fields(FieldReader{document}, table);
      if (document.contains("load")) {
        load_fields(FieldReader{document.at("load")}, table.load.emplace());
      }
      const TableKey key = key_of(table.spec);
      record.tables[key] = std::move(table);
    }
  } catch (const json::exception& error) {
    fail(Fault::kConfig,
         "the stored state {} is damaged ({}); delete that key from the destination's state "
         "table, and what it describes is loaded again",
         entry.key, error.what());
  }
}

}  // namespace walferry
