#pragma once

#include <array>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <string>

#include "broker/access/users.hpp"
#include "broker/net/reactor.hpp"

namespace blaster {

// Checks passwords against the users' file, off the core's thread. Addresses take turns, so a
// crowd at one delays the others little.
//
// Attempts under one name from one address wait in one backlog, and a failure holds it up for a
// while. So guessing is slow however many connections it uses, even if they hang up unanswered, and
// other users do not notice. A password that has passed is remembered under a keyed hash, which is
// consulted only at the head of the backlog, or its speed would answer guesses.
class Logins {
 public:
  struct Attempt {
    std::string user;
    std::string password;
    std::string address;
    std::weak_ptr<const void> wanted;  // Once this expires, the attempt is forgotten.
    std::function<void(bool passed)> answer;
  };

  Logins(Reactor& reactor, std::shared_ptr<const Users> users);

  void check(Attempt attempt);  // Never answers from inside the call.
  void reload(std::shared_ptr<const Users> users);

 private:
  using Digest = std::array<unsigned char, 32>;
  using Key = std::pair<std::string, std::string>;  // Address and user.
  struct Backlog {
    std::deque<Attempt> attempts;
    std::optional<Timer> turn;
    bool head_failed = false;
  };

  void advance(const Key& key);
  void line_up(const Key& key);
  void forget_abandoned();
  void hash_next();
  void hash(const Key& key);
  void hashed(const Key& key, bool passed, const std::shared_ptr<const Users>& against);
  bool remembered(const Attempt& attempt) const;
  Digest digest_of(std::string_view password) const;

  Reactor& reactor_;
  std::shared_ptr<const Users> users_;
  std::array<std::uint64_t, 4> digest_key_{};
  std::map<std::string, Digest> passed_;  // By user, so no larger than the users' file.
  std::map<Key, Backlog> backlogs_;
  // The users whose backlogs' heads wait for a thread, by address; and those addresses, in turn.
  std::map<std::string, std::deque<std::string>> unhashed_;
  std::deque<std::string> addresses_;
  std::size_t until_sweep_ = 1;  // How many more may line up before abandoned ones are looked for.
  std::map<Key, std::future<void>> hashing_;
  Lifetime lifetime_;
};

}  // namespace blaster
