#include "client/detail/held_leases.hpp"

#include "client/convert.hpp"

namespace blaster::client::detail {

Answered HeldLeases::watch(const Request& request, Answered answered) {
  if (request.op == Op::done || request.op == Op::fail) {
    auto receipts = request.receipts;
    if (!request.receipt.empty()) receipts.push_back(request.receipt);
    return [this, receipts = std::move(receipts), answered = std::move(answered)](Reply& reply) {
      if (!reply.error) {
        for (const auto& receipt : receipts) expiries_.erase(receipt);
      }
      answered(reply);
    };
  }
  if (request.op != Op::pull && request.op != Op::elect && request.op != Op::extend)
    return answered;
  return [this, term = term_of(request), extended = request.receipt,
          answered = std::move(answered)](Reply& reply) {
    if (!reply.error && expiries_.contains(extended)) hold(extended, term);
    if (reply.receipt) hold(*reply.receipt, term);
    for (std::size_t at = 0; reply.jobs && at < reply.jobs->size(); ++at) {
      hold((*reply.jobs)[at].receipt.value_or(""), term);
    }
    answered(reply);
  };
}

void HeldLeases::hold(const std::string& receipt, Millis term) {
  if (expiries_.size() >= sweep_at_) forget_expired();
  if (expiries_.empty()) engine_.attach(shared_from_this());
  expiries_[receipt] = engine_.reactor().now() + term;
}

void HeldLeases::forget_expired() {
  constexpr std::size_t kLeastSwept = 1024;
  std::erase_if(expiries_,
                [now = engine_.reactor().now()](const auto& held) { return held.second <= now; });
  sweep_at_ = 2 * expiries_.size() + kLeastSwept;
}

void HeldLeases::connected() {
  retry_.reset();
  const auto now = engine_.reactor().now();
  forget_expired();
  for (const auto& [receipt, expires] : expiries_) {
    claim(receipt, std::chrono::ceil<Millis>(expires - now));
  }
}

void HeldLeases::claim(const std::string& receipt, Millis left) {
  engine_.call_once(request_of(Extend{receipt, left}), [this, receipt](const Reply& reply) {
    if (!reply.error || !engine_.online()) return;
    if (!is_transient(reply.error->code)) {
      expiries_.erase(receipt);
    } else if (!retry_) {
      retry_ = engine_.reactor().after(kClaimPause, [this] { connected(); });
    }
  });
}

}  // namespace blaster::client::detail
