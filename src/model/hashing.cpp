#include "model/hashing.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"

namespace walferry {
namespace {

using MacContext = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

MacContext make_hmac() {
  const std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> mac(
      EVP_MAC_fetch(nullptr, "HMAC", nullptr), EVP_MAC_free);
  MacContext context(mac ? EVP_MAC_CTX_new(mac.get()) : nullptr, EVP_MAC_CTX_free);
  std::string digest = "SHA256";
  const std::array parameters = {OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
                                 OSSL_PARAM_construct_end()};
  if (!context || EVP_MAC_CTX_set_params(context.get(), parameters.data()) != 1) {
    fail(Fault::kConfig, "OpenSSL has no HMAC-SHA-256; check its configuration");
  }
  return context;
}

const unsigned char* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

HashSecret::HashSecret(std::string secret) : secret_(std::move(secret)) {
  using namespace std::string_view_literals;
  constexpr std::size_t kDigits = 16;
  // PostgreSQL's text has no NUL, so this is no value's hash. It is stored, and can never change.
  fingerprint_ = hash("\0walferry"sv).substr(0, kDigits);
}

std::string HashSecret::hash(std::string_view text) const {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  // Making a context costs several times what a hash does.
  thread_local const MacContext context = make_hmac();
  std::array<unsigned char, 32> digest{};
  std::size_t size = 0;
  if (EVP_MAC_init(context.get(), unsigned_bytes(secret_), secret_.size(), nullptr) != 1 ||
      EVP_MAC_update(context.get(), unsigned_bytes(text), text.size()) != 1 ||
      EVP_MAC_final(context.get(), digest.data(), &size, digest.size()) != 1) {
    fail(Fault::kConfig, "OpenSSL cannot hash with hash_secret; in FIPS mode it takes 14 bytes");
  }
  std::string hex(2 * digest.size(), '0');
  for (std::size_t at = 0; at < digest.size(); ++at) {
    hex[2 * at] = kHexDigits[digest[at] >> 4U];
    hex[(2 * at) + 1] = kHexDigits[digest[at] & 0xFU];
  }
  return hex;
}

HashedColumns HashedColumns::of(const TableSpec& spec, const HashSecret& secret) {
  HashedColumns hashed;
  for (const Column& column : spec.columns) {
    if (column.hashed.empty()) continue;
    if (column.hashed != secret.fingerprint()) {
      throw Error(Fault::kRejected, fmt::format("{}: its column {} has the hashes of another "
                                                "hash_secret, so it takes no more rows",
                                                spec.name.text(), column.name))
          .as_final();
    }
    hashed.ids.insert(column.id);
  }
  if (!hashed.empty()) hashed.secret = secret;
  return hashed;
}

Column as_hashed(Column column, const HashSecret& secret) {
  column.type = {.kind = Kind::kText, .name = "text"};
  column.type_override.clear();
  if (column.backfill) column.backfill = secret.hash(*column.backfill);
  column.hashed = secret.fingerprint();
  return column;
}

bool reads_back(const Column& column) {
  constexpr std::array kKinds = {Kind::kInt16, Kind::kInt32, Kind::kInt64, Kind::kText,
                                 Kind::kUuid,  Kind::kDate,  Kind::kEnum,  Kind::kOther};
  const Type& type = column.type;
  return column.hashed.empty() && column.type_override.empty() && !column.foreign_values &&
         !type.array && type.form == Form::kPlain && std::ranges::count(kKinds, type.kind) != 0;
}

}  // namespace walferry
