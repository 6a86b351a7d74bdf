// The part of SessionFeeds that concerns feeds in durable groups.

#include "broker/session/lasting/sessions.hpp"

namespace blaster {

// Only while it is a member can a feed acknowledge.
void SessionFeeds::withdraw(Feed& feed) {
  repay(feed);
  feed.loans.reset();
  feed.running = false;
  if (auto* claims = claims_of(feed.number)) claims->withdraw_offers();
  stop(std::to_string(feed.number));
}

void SessionFeeds::enqueue_leased(Feed& feed, std::string_view log, Pending&& pending) {
  pending.lease = borrow(feed, {std::string{log}, pending.message.seq});
  if (feed.options.keeps) return claims_for(feed.number).offer(feed, log, std::move(pending));
  pending.borrowed = true;
  session_.enqueue(std::move(pending));
}

std::shared_ptr<PendingLease> SessionFeeds::borrow(Feed& feed, Position position) {
  if (!feed.loans) feed.loans = std::make_shared<GroupLoans>();
  const auto loan = feed.loans->add(std::move(position));
  return std::make_shared<PendingLease>(
      [this, number = feed.number, loan, held = std::weak_ptr{feed.loans}](bool handled) {
        const auto loans = held.lock();
        if (!loans || !handled || !loans->settle(loan)) return;
        session_.later([this, number] {
          if (auto* member = numbered_feed(number)) repay(*member);
        });
      });
}

void SessionFeeds::repay(Feed& feed) {
  const auto through = feed.loans ? std::exchange(feed.loans->due, std::nullopt) : std::nullopt;
  if (!through) return;
  Request ack{.op = Op::ack, .sub = std::to_string(feed.number), .log = through->log};
  ack.seq = through->seq;
  session_.ask(ack, [](Reply& /*reply*/) {});
}

GroupClaims* SessionFeeds::claims_of(std::uint64_t number) {
  return claims_ ? find_or_null(*claims_, number) : nullptr;
}

GroupClaims& SessionFeeds::claims_for(std::uint64_t number) {
  if (auto* claims = claims_of(number)) return *claims;
  last_number_ = std::max(last_number_, number);  // A revived claim may have outlived its feed.
  if (!claims_) claims_ = std::make_unique<ClaimsByFeed>();
  const auto finished = [this, number](const std::string& request) {
    if (numbered_feed(number) == nullptr) session_.table_.holds_.release(request);
    claims_->erase(number);
  };
  return claims_->try_emplace(number, session_, number, finished).first->second;
}

// The master forgets a member's last claim with its hold, so that stays until the claim is over.
void SessionFeeds::release_hold(const Feed& feed) {
  if (auto* claims = claims_of(feed.number)) return claims->withdraw_offers();
  if (feed.grouped) session_.table_.holds_.release(feed.request);
}

void SessionFeeds::abandon_claims() {
  const auto abandoned = std::exchange(claims_, nullptr);
  if (!abandoned) return;
  for (const auto& [number, claims] : *abandoned) {
    if (numbered_feed(number) == nullptr) session_.table_.holds_.release(claims.request());
  }
}

void SessionFeeds::list_holds(std::vector<std::string_view>& requests) const {
  for (const auto& [number, feed] : by_number_) {
    if (feed.grouped) requests.push_back(feed.request);
  }
  if (!claims_) return;
  for (const auto& [number, claims] : *claims_) requests.push_back(claims.request());
}

}  // namespace blaster
