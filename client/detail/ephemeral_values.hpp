#pragma once

#include <map>
#include <mutex>

#include "client/detail/engine.hpp"

namespace blaster::client::detail {

// The ephemeral values that this client has published. The master erases them once a lost
// connection's session has ended, so each is published again on the next connection.
//
// Invariant: a value is put back only when none of this client's writes to its topic is unanswered.
// So it is the last one that took effect, and never overwrites a newer.
class EphemeralValues : public Resumable, public std::enable_shared_from_this<EphemeralValues> {
 public:
  explicit EphemeralValues(Engine& engine) : engine_{engine} {}

  // From any thread. `watch` wraps the callback of a call that sets or ends such a value.
  Answered watch(const Request& request, Answered answered);
  void forget(const UnconfirmedPublish& publish);

  void connected() override;
  void disconnected() override;
  void abandoned(const Error& /*reason*/) override { retry_.reset(); }
  bool holds_anything() const override;

 private:
  using Key = std::pair<std::string, std::string>;  // The domain and the topic.
  using Value = std::shared_ptr<const Request>;

  struct Topic {
    Value value;
    Instant published;
    std::size_t unanswered = 0;
    bool unclaimed = false;  // The present connection may not own the value.
  };

  void forget_expired();  // Under the lock.
  void on_answer(const Key& key, const Value& value, Instant published, bool took_effect);
  std::vector<std::pair<Value, Instant>> take_unclaimed();
  void put_back(const Value& value, Instant published);
  void on_refusal(const Value& value, const Error& error);

  Engine& engine_;
  std::atomic<bool> used_ = false;  // Spares other clients' publishes the lock.
  mutable std::mutex mutex_;
  std::map<Key, Topic> topics_;
  std::size_t sweep_at_ = 0;  // A size of `topics_`.
  std::unique_ptr<Timer> retry_;
};

}  // namespace blaster::client::detail
