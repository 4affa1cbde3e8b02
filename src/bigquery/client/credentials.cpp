#include "bigquery/client/credentials.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "bigquery/client/auth/grants.h"
#include "config/words.h"

namespace walferry::bigquery {
namespace {

// The metadata server may hand out its cached token until four minutes remain.
constexpr std::chrono::milliseconds kRefreshMargin = std::chrono::seconds(225);
constexpr std::chrono::seconds kRefreshRetry{10};

}  // namespace

bool lacks_scope(std::string_view refusal) {
  return contains(refusal, "insufficient authentication scopes") ||
         contains(refusal, "ACCESS_TOKEN_SCOPE_INSUFFICIENT") ||
         contains(refusal, "\"insufficientPermissions\"");
}

Identity Credentials::identity() {
  Held held = held_.get();
  if (Clock::now() < held.refresh_at) return held.identity;
  // A program can take minutes over a subject token, and only one thread need wait for that.
  std::unique_lock lock(refreshing_, std::try_to_lock);
  if (!lock && Clock::now() < held.expires_at) return held.identity;
  if (!lock) lock.lock();
  held = held_.get();
  const Clock::time_point asked = Clock::now();
  if (asked < held.refresh_at) return held.identity;
  try {
    const AccessToken token = obtain_token(config_, http_, !held.identity.token.empty());
    const std::chrono::milliseconds lifetime = token.lifetime;
    const Clock::time_point end = asked + lifetime;
    held_.exchange({token.identity, end - std::min(kRefreshMargin, lifetime / 2), end});
    return token.identity;
  } catch (const Error& error) {
    if (Clock::now() >= held_.get().expires_at) throw;
    log::warn("{}; the present token serves for now", error.what());
    held_.with([](Held& now) {
      now.refresh_at = std::min<Clock::time_point>(Clock::now() + kRefreshRetry, now.expires_at);
    });
    return held.identity;
  }
}

}  // namespace walferry::bigquery
