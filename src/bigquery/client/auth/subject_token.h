#pragma once

#include <string>

#include "bigquery/client/auth/credentials_file.h"
#include "bigquery/client/auth/token_search.h"

namespace walferry::bigquery {

// What proves who an `external_account` is to Google's token exchange. It comes from the account's
// `credential_source`: a file, a URL, a program, or AWS.
[[nodiscard]] std::string subject_token(const CredentialsFile& account, TokenSearch& search);

// The last of those: a signed GetCallerIdentity request, which Google sends on to AWS.
[[nodiscard]] std::string aws_subject_token(const CredentialsFile& account, TokenSearch& search);

// The service account that a generateAccessToken URL is for.
[[nodiscard]] std::string impersonated_account(const std::string& url);

}  // namespace walferry::bigquery
