#include "broker/session/value_claims.hpp"

#include <limits>

#include "broker/session/common/passing.hpp"

namespace blaster {
namespace {

constexpr Millis kClaimLease{15'000};
constexpr Millis kClaimRenewal{4'000};
constexpr Millis kConsumingRetry{100};

}  // namespace

Request consume_request(const std::string& log, const Message& value) {
  Request request{
      .op = Op::erase, .domain = value.envelope->domain, .topic = std::string{value.topic}};
  request.options = {.keep_topic = true, .literal_topic = true};
  request.log = log;
  // A dirty read has no place in the log yet, and must not pass for all of it.
  request.seq = value.seq != 0 ? value.seq : std::numeric_limits<Seq>::max();
  return request;
}

void ValueClaims::take(const std::string& log, const Message& value,
                       std::function<void(bool)> done) {
  auto request = consume_request(log, value);
  request.name = short_name(loop_.random());
  request.lease = kClaimLease.count();
  const Key key{log, value.seq};
  if (!held_.try_emplace(key, loop_, request, [this, key] { tell_master(key); }).second) {
    return core_.later([done = std::move(done)] { done(false); });
  }
  core_.ask(request, lifetime_.guard([this, key, done = std::move(done)](Reply& reply) {
    const bool won = reply.erased > 0;
    won ? held_.at(key).timer.after(kClaimRenewal) : void(held_.erase(key));
    done(won);
  }));
}

void ValueClaims::consume(const Position& value) {
  const Key key{value.log, value.seq};
  auto& held = held_.at(key);
  held.request.lease.reset();
  held.timer.cancel();
  core_.later(lifetime_.guard([this, key] { tell_master(key); }));
}

void ValueClaims::give_back(const Position& value, std::function<void()> done) {
  auto request = held_.extract(Key{value.log, value.seq}).mapped().request;
  request.lease = 0;
  core_.later([&core = core_, request, done = std::move(done)]() mutable {
    core.ask(request, [done = std::move(done)](Reply& /*reply*/) { done(); });
  });
}

void ValueClaims::tell_master(const Key& key) {
  auto& held = held_.at(key);
  auto request = held.request;
  if (request.lease) {
    held.timer.after(kClaimRenewal);
    return core_.ask(request, [](Reply& /*reply*/) {});
  }
  core_.ask(request, lifetime_.guard([this, key](Reply& reply) {
    is_passing(reply.error) ? held_.at(key).timer.after(kConsumingRetry) : void(held_.erase(key));
  }));
}

}  // namespace blaster
