#pragma once

#include <vector>

#include "destination/alteration.h"

namespace walferry {

// Adds the values in which postgres::Charset has escaped a character. Only for rows that a Charset
// has decoded: in a UTF8 database, the same code points are the application's own.
void count_escapes(const TableSpec& spec, const RowBatch& rows,
                   std::vector<Alteration>& alterations);

}  // namespace walferry
