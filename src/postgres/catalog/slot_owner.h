#pragma once

#include <string>

#include "postgres/client/connection.h"

// Two pairs of a configuration's name and a source's can come to one slot name, as `a_b` with `c`
// and `a` with `b_c` do. A slot can hold no note of whose it is, so its owner, "<name>/<source>",
// leaves two signs in the database: an advisory lock while it runs, and a comment on the
// publication of the slot's name.
namespace walferry::postgres {

// Throws kConfig if either sign is another's.
void require_no_other_owner(Connection& connection, const std::string& slot,
                            const std::string& owner);
// Lasts as long as the connection.
void lock_as_owner(Connection& connection, const std::string& slot, const std::string& owner);
// Leaves alone a publication that has a comment, or that this connection may not change.
void sign_publication(Connection& connection, const std::string& slot, const std::string& owner);

// Throws kConfig. `other` is empty if it is not known.
[[noreturn]] void refuse_shared_slot(const std::string& slot, const std::string& owner,
                                     const std::string& other);

}  // namespace walferry::postgres
