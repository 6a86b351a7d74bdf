#pragma once

#include <random>
#include <set>
#include <span>
#include <unordered_map>

#include "client/detail/event_view.hpp"
#include "client/detail/tokens.hpp"
#include "client/detail/unconfirmed.hpp"

namespace blaster::client::detail {

// Something that a node knows of only while the connection lasts: a subscription, say.
class Resumable {
 public:
  virtual ~Resumable() = default;
  virtual void connected() = 0;
  virtual void disconnected() = 0;
  virtual void abandoned(const Error& reason) = 0;  // The engine will not resume it again.
  // It has leases or something ephemeral, which the next connection must claim while the session
  // lingers.
  virtual bool holds_anything() const { return false; }
};

// Between attempts to reconnect, or to claim, while something is held.
constexpr Millis kClaimPause{400};

class EphemeralIds;
class EphemeralValues;
class HeldLeases;

// Keeps a connection to one of the nodes, and carries calls and events over it. Both clients are
// thin shells around it. It does no I/O of its own.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  // Gets consecutive events of one message. An `error` is the last of them.
  using Listener = std::function<void(std::span<EventView>)>;

  Engine(Options options, std::unique_ptr<Reactor> reactor);
  ~Engine();
  static std::shared_ptr<Engine> start(Options options, std::unique_ptr<Reactor> reactor);

  // From any thread.
  const Options& options() const { return options_; }
  std::size_t payload_limit() const { return calls_.payload_limit(); }
  void post(std::function<void()> work) { queue_.post(std::move(work)); }
  void submit(Request&& request, WhenFull when_full, Answered answered);
  Fault publish_unconfirmed(const UnconfirmedPublish& publish, WhenFull when_full);
  void flush(Unconfirmed::Flushed flushed);
  void wait_until_answered() { queue_.wait_until_released(); }
  void close();

  // The rest is for the reactor's thread.
  Reactor& reactor() { return *reactor_; }
  bool online() const { return online_; }
  // For how long after a connection's end its leases are sure to be kept.
  Millis sure_linger() const { return sure_linger_; }
  void notice(const std::string& text) const;
  void call_once(Request request, Answered answered);
  void attach(const std::shared_ptr<Resumable>& resumable);
  void detach(const std::shared_ptr<Resumable>& resumable) { resumables_.erase(resumable); }

  // Subscriptions are listened for under their `sub`, and the events that have none under these
  // names.
  static constexpr const char* kInbox = "inbox";
  static constexpr const char* kWorker = "worker";
  std::string new_name() { return std::to_string(++last_name_); }
  bool listen(const std::string& name, Listener listener);  // False if the name is taken.
  void stop_listening(const std::string& name) { listeners_.erase(name); }

 private:
  void take(SubmitQueue::Batch& batch);
  void dial();
  void log_in(const std::string& token);
  void await_login();
  void send_hello(Request hello);
  bool holds_anything() const;
  void end_session();
  void end_parting();
  void on_frames(std::string_view bytes);
  void on_hello(const Reply& reply);
  void read_frames(std::string_view bytes);
  void on_reply(Reply& reply);
  void on_event(std::string_view body);
  void deliver_events();
  void on_closed(const std::string& problem);
  void on_round_failed();
  void redial_soon();
  void fail_all(const Error& error);
  void shut_down(const Error& error);

  const Options options_;
  const std::vector<Address> addresses_;
  const std::unique_ptr<Reactor> reactor_;
  SubmitQueue queue_;
  CallTable calls_;
  Unconfirmed unconfirmed_;
  std::set<std::shared_ptr<Resumable>> resumables_;
  std::shared_ptr<EphemeralIds> ids_;
  std::shared_ptr<EphemeralValues> values_;
  std::shared_ptr<HeldLeases> held_leases_;
  Tokens tokens_{*this};
  const std::string session_ = random_name();
  Seq dials_ = 0;
  Millis sure_linger_{};
  std::unordered_map<std::string, Listener> listeners_;
  std::vector<EventView> events_;  // For one listener, from the message being read.
  std::uint64_t last_name_ = 0;

  std::unique_ptr<Socket> socket_;
  std::unique_ptr<Timer> timer_;     // Until the next dial, or the end of this one's time.
  std::unique_ptr<Socket> parting_;  // Once closed: until the node has answered the last `hello`.
  std::size_t address_ = 0;
  bool online_ = false;
  bool ever_online_ = false;
  Instant online_since_;
  Millis backoff_{};
  std::minstd_rand jitter_{std::random_device{}()};
  Names round_problems_;                 // One for each URL that has failed in this round.
  std::vector<Error> login_refusals_;    // In this round.
  Fault ended_;                          // Set once.
  std::atomic<bool> has_ended_ = false;  // Lets other threads read `ended_`.
};

}  // namespace blaster::client::detail
