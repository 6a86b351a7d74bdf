#include "broker/net/logins.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

namespace blaster {
namespace {

constexpr Millis kFailureDelay{500};

bool abandoned(const Logins::Attempt& attempt) { return attempt.wanted.expired(); }

void answer_head(std::deque<Logins::Attempt>& attempts, bool passed) {
  const auto attempt = std::move(attempts.front());
  attempts.pop_front();
  if (!abandoned(attempt)) attempt.answer(passed);
}

}  // namespace

Logins::Logins(Reactor& reactor, std::shared_ptr<const Users> users)
    : reactor_{reactor}, users_{std::move(users)} {
  for (auto& word : digest_key_) word = reactor.loop().random();
}

void Logins::check(Attempt attempt) {
  const Key key{attempt.address, attempt.user};
  auto& backlog = backlogs_[key];
  if (!backlog.turn) {
    backlog.turn.emplace(reactor_.loop(), [this, key] { advance(Key{key}); });
    backlog.turn->soon();
  } else if (!backlog.attempts.empty()) {
    auto& attempts = backlog.attempts;  // The head may be with the thread.
    attempts.erase(std::remove_if(attempts.begin() + 1, attempts.end(), abandoned), attempts.end());
  }
  backlog.attempts.push_back(std::move(attempt));
}

void Logins::reload(std::shared_ptr<const Users> users) {
  users_ = std::move(users);
  passed_.clear();
}

// Answers the backlog's attempts up to the first that needs the slow hash.
void Logins::advance(const Key& key) {
  auto& backlog = backlogs_.at(key);
  auto& attempts = backlog.attempts;
  if (std::exchange(backlog.head_failed, false)) answer_head(attempts, false);
  while (!attempts.empty() && (abandoned(attempts.front()) || remembered(attempts.front()))) {
    answer_head(attempts, true);
  }
  if (attempts.empty()) {
    backlogs_.erase(key);
    return;
  }
  std::erase_if(unhashed_, [this](const Key& waiting) {
    auto& other = backlogs_.at(waiting);
    if (!abandoned(other.attempts.front())) return false;
    other.turn->soon();
    return true;
  });
  unhashed_.push_back(key);
  hash_next();
}

void Logins::hash_next() {
  if (hashing_.valid() || unhashed_.empty()) return;
  auto key = std::move(unhashed_.front());
  unhashed_.pop_front();
  auto report = lifetime_.guard([this, key, users = users_](bool ok) { hashed(key, ok, users); });
  const auto& attempt = backlogs_.at(key).attempts.front();
  hashing_ = std::async(std::launch::async, [&reactor = reactor_, users = users_, report,
                                             user = attempt.user, password = attempt.password] {
    const bool passed = !users || users->verify(user, password);
    reactor.post([report, passed]() mutable { report(passed); });
  });
}

void Logins::hashed(const Key& key, bool passed, const std::shared_ptr<const Users>& against) {
  hashing_.get();
  auto& backlog = backlogs_.at(key);
  const auto& attempt = backlog.attempts.front();
  if (against != users_) {
    backlog.turn->soon();
  } else if (passed) {
    passed_[attempt.user] = digest_of(attempt.password);
    backlog.turn->soon();
  } else {
    // An unknown name is not logged: it is often a password typed in the wrong place.
    const bool known = !users_->hash_of(attempt.user).empty();
    reactor_.loop().log(Severity::warning,
                        fmt::format("failed login from {} as {}", attempt.address,
                                    known ? attempt.user : "an unknown user"));
    backlog.head_failed = true;
    backlog.turn->after(kFailureDelay);
  }
  hash_next();
}

bool Logins::remembered(const Attempt& attempt) const {
  const auto digest = digest_of(attempt.password);
  const auto found = passed_.find(attempt.user);
  return found != passed_.end() &&
         CRYPTO_memcmp(found->second.data(), digest.data(), digest.size()) == 0;
}

Logins::Digest Logins::digest_of(std::string_view password) const {
  Digest digest{};
  HMAC(EVP_sha256(), digest_key_.data(), sizeof digest_key_,
       reinterpret_cast<const unsigned char*>(password.data()), password.size(), digest.data(),
       nullptr);
  return digest;
}

}  // namespace blaster
