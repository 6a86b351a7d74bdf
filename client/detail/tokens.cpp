#include "client/detail/tokens.hpp"

#include "client/detail/engine.hpp"

namespace blaster::client::detail {
namespace {

constexpr Millis kSupplyTime{30'000};
constexpr Millis kSupplyPoll{5};
constexpr Millis kLeastRenewalPause{250};

// Whatever issues tokens may be out of reach for a while.
Error source_failed(const std::string& why) {
  return {Code::unavailable, "the token source failed: " + why};
}

Result<std::string> outcome_of(std::future<std::string>& supplied) {
  try {
    return supplied.get();
  } catch (const Failure& failure) {
    return Error{failure.code(), failure.what()};
  }
}

}  // namespace

std::string token_of(const Options& options) {
  if (!options.token_source) return options.token;
  try {
    if (auto token = options.token_source(); !token.empty()) return token;
  } catch (const std::exception& problem) {
    throw Failure{source_failed(problem.what())};
  }
  throw Failure{source_failed("it gave no token")};
}

void Tokens::fetch(const Fetched& fetched) {
  const auto& options = engine_.options();
  if (!options.token_source) return fetched(options.token);
  if (!source_is_running()) {
    supplied_ = std::async(std::launch::async, [&options] { return token_of(options); });
  }
  await_source(engine_.reactor().now() + kSupplyTime, fetched);
}

bool Tokens::source_is_running() const {
  return supplied_.valid() && supplied_.wait_for(Millis{}) != std::future_status::ready;
}

void Tokens::await_source(Instant deadline, const Fetched& fetched) {
  timer_ = engine_.reactor().after(kSupplyPoll, [this, deadline, fetched] {
    if (!source_is_running()) return fetched(outcome_of(supplied_));
    if (engine_.reactor().now() < deadline) return await_source(deadline, fetched);
    fetched(source_failed("it has not answered in time"));
  });
}

void Tokens::keep_fresh(Millis expires_in) {
  if (!engine_.options().token_source) return;
  expires_in = std::min(expires_in, kLongestWait);
  expiry_ = engine_.reactor().now() + expires_in;
  timer_ = engine_.reactor().after(std::max(expires_in * 2 / 3, kLeastRenewalPause), [this] {
    fetch([this](const auto& token) { token ? renew(*token) : retry(token.error()); });
  });
}

void Tokens::renew(const std::string& token) {
  engine_.call_once({.op = Op::hello, .token = token}, [this](const Reply& reply) {
    if (!engine_.online()) return;
    if (reply.error) return retry(*reply.error);
    if (reply.expires_in) keep_fresh(Millis{*reply.expires_in});
  });
}

void Tokens::retry(const Error& error) {
  engine_.notice("the token was not renewed: " + error.message);
  keep_fresh(std::chrono::floor<Millis>(expiry_ - engine_.reactor().now()));
}

}  // namespace blaster::client::detail
