#include "broker/net/logins.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <bit>
#include <thread>

namespace blaster {
namespace {

constexpr Millis kFailureDelay{500};
constexpr int kAnswersPerTurn = 128;

// One core is left for the node's other work.
std::size_t hashing_threads() {
  static const auto kThreads = std::clamp(std::thread::hardware_concurrency(), 2U, 9U) - 1;
  return kThreads;
}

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
  } else if (std::has_single_bit(backlog.attempts.size())) {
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
  for (int answers = 0;
       !attempts.empty() && (abandoned(attempts.front()) || remembered(attempts.front()));
       ++answers) {
    if (answers == kAnswersPerTurn) return backlog.turn->soon();
    answer_head(attempts, true);
  }
  if (attempts.empty()) {
    backlogs_.erase(key);
    return;
  }
  line_up(key);
  if (--until_sweep_ == 0) forget_abandoned();
  hash_next();
}

void Logins::line_up(const Key& key) {
  const auto [line, added] = unhashed_.try_emplace(key.first);
  if (added) addresses_.push_back(key.first);
  line->second.push_back(key.second);
}

// Clients that hang up and come again must not pile up while they wait.
void Logins::forget_abandoned() {
  std::size_t waiting = 0;
  for (auto& [address, users] : unhashed_) {
    std::erase_if(users, [this, &address = address](const std::string& user) {
      auto& backlog = backlogs_.at({address, user});
      if (!abandoned(backlog.attempts.front())) return false;
      backlog.turn->soon();
      return true;
    });
    waiting += users.size();
  }
  std::erase_if(unhashed_, [](const auto& line) { return line.second.empty(); });
  std::erase_if(addresses_, [this](const auto& address) { return !unhashed_.contains(address); });
  until_sweep_ = waiting + 1;
}

void Logins::hash_next() {
  while (hashing_.size() < hashing_threads() && !addresses_.empty()) {
    const auto line = unhashed_.find(addresses_.front());
    const Key key{line->first, line->second.front()};
    addresses_.pop_front();
    line->second.pop_front();
    if (line->second.empty()) {
      unhashed_.erase(line);
    } else {
      addresses_.push_back(key.first);
    }
    auto& backlog = backlogs_.at(key);
    const auto& attempt = backlog.attempts.front();
    abandoned(attempt) || remembered(attempt) ? backlog.turn->soon() : hash(key);
  }
}

void Logins::hash(const Key& key) {
  auto report = lifetime_.guard([this, key, users = users_](bool ok) { hashed(key, ok, users); });
  const auto& attempt = backlogs_.at(key).attempts.front();
  hashing_[key] =
      std::async(std::launch::async, [&reactor = reactor_, users = users_, report,
                                      user = attempt.user, password = attempt.password] {
        const bool passed = !users || users->verify(user, password);
        reactor.post([report, passed]() mutable { report(passed); });
      });
}

void Logins::hashed(const Key& key, bool passed, const std::shared_ptr<const Users>& against) {
  hashing_.extract(key).mapped().get();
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
