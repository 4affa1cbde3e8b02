#pragma once

// What a table costs, in a destination that bills by the byte.
namespace walferry {

// What the source's statistics say of a copy.
struct TableUsage {
  double rows = 0;
  double bytes = 0;  // Of its values, without compression.
  // In a day: the rows that are streamed, the times that it is copied again, and the searches for a
  // multiset's cancelled rows.
  double changes = 0;
  double copies = 0;
  double searches = 0;
};

// In US dollars for a day in which nobody reads the table.
struct TableBill {
  double bytes = 0;  // Its size there.
  double writing = 0;
  double storage = 0;
  double scanning = 0;
  // The price of reading it all once, and whether each query of any part may be billed that.
  double one_scan = 0;
  bool queries_scan = false;

  [[nodiscard]] double total() const { return writing + storage + scanning; }
};

}  // namespace walferry
