#pragma once

// What a domain's state machines are given, and how they answer.

#include <functional>
#include <memory>
#include <string>

#include "broker/base/claims.hpp"
#include "broker/base/journal.hpp"
#include "broker/base/keys.hpp"
#include "broker/base/name_filter.hpp"
#include "client/wire/reply.hpp"
#include "client/wire/request.hpp"

namespace blaster {

class Headroom;

// Who asks, as the node where the request entered vouches.
struct Caller {
  std::string user;
  std::uint64_t incarnation = 0;  // That node's present run; random, and new at each start.
  std::uint64_t connection = 0;   // Unique within `incarnation`; 0 for a request over HTTP.
  ClaimsPtr claims;               // At that node only.
  // How many durable subscriptions the user may have in a domain, and groups; 0 for any number.
  std::uint64_t quota = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "user", self.user);
    visit(2, "incarnation", self.incarnation);
    visit(3, "connection", self.connection);
    visit(4, "quota", self.quota);
  }
};

// A request that is answered rather than queued: every op but publish, send and enqueue.
struct Command {
  Request request;  // `domain` is set, and the rights on it have been checked.
  Caller caller;
  std::uint32_t partition = 0;
  // Set if the caller has the op's right on only some names. Those in the request have been
  // checked; any that the master finds, lists or selects must pass names().
  std::optional<Grant> within;

  NameFilter names() const {
    return within ? within->names_in(request.domain.value_or("")) : NameFilter{};
  }
};

// The way back to whoever sent a command. Call it once.
class Responder {
 public:
  Responder() = default;
  Responder(std::weak_ptr<const void> asker, std::function<void(Reply&&)> answer)
      : asker_{std::move(asker)}, answer_{std::move(answer)} {}

  void operator()(Reply&& reply) const {
    if (!abandoned()) answer_(std::move(reply));
  }
  // Nobody would hear the answer, so a waiting command should not be given a job.
  bool abandoned() const { return asker_.expired(); }
  const std::weak_ptr<const void>& asker() const { return asker_; }

 private:
  std::weak_ptr<const void> asker_;
  std::function<void(Reply&&)> answer_;
};

// What became of a publish, send or enqueue at the master.
struct WriteResult {
  Fault error;
  Seq seq = 0;            // Of a publish.
  std::string job;        // Of an enqueue.
  std::int64_t time = 0;  // Of a publish with `rising_time`.

  // That of a later write of the same slice.
  WriteResult after(std::uint64_t offset) const {
    return {error, seq == 0 ? 0 : seq + offset, job, time};
  }

  static void fields(auto& self, auto&& visit) {
    visit(1, "error", self.error);
    visit(2, "seq", self.seq);
    visit(3, "job", self.job);
    visit(4, "time", self.time);
  }
};

// The surroundings of one domain's state machines. It outlives them.
struct DomainContext {
  DomainId id;
  std::string prefix;  // Of all its keys.
  Loop& loop;
  Journal& journal;
  const Limits& limits;  // These two change with a reload.
  const Millis& grace;
  // Never the same for two logs of the domain, even if the store has gone back in time.
  std::uint64_t log_salt = 0;
  Headroom* headroom = nullptr;  // Needed only for callers and senders who have a quota.

  // Answers once all that the reply could reveal is durable.
  // A reply is large, so it is moved only once.
  void answer(Responder respond, Reply&& reply) const {
    auto held = std::make_unique<std::pair<Responder, Reply>>(std::move(respond), std::move(reply));
    journal.after_commit([held = std::move(held)] { held->first(std::move(held->second)); });
  }
};

}  // namespace blaster
