#pragma once

#include <random>
#include <set>
#include <unordered_map>

#include "client/detail/budget.hpp"
#include "client/detail/call_table.hpp"

namespace blaster::client::detail {

// Something that a node knows of only while the connection lasts: a subscription, say.
class Resumable {
 public:
  virtual ~Resumable() = default;
  virtual void connected() = 0;
  virtual void disconnected() = 0;
  virtual void evicted(const Error& reason) = 0;  // The engine has let go of it.
};

class Ephemerals;

// Keeps a connection to one of the nodes, and carries calls and events over it. Both clients are
// thin shells around it. It does no I/O of its own.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  using Listener = std::function<void(Event&)>;

  Engine(Options options, std::unique_ptr<Reactor> reactor);
  ~Engine();
  static std::shared_ptr<Engine> start(Options options, std::unique_ptr<Reactor> reactor);

  // From any thread.
  const Options& options() const { return options_; }
  Budget& budget() { return budget_; }
  std::size_t payload_limit() const { return calls_.payload_limit(); }
  void post(std::function<void()> work);
  void submit(Request request, WhenFull when_full, Answered answered);
  void close();

  // The rest is for the reactor's thread.
  Reactor& reactor() { return *reactor_; }
  bool online() const { return online_; }
  void notice(const std::string& text) const;
  void call_once(Request request, Answered answered);
  void admit(const std::shared_ptr<Resumable>& resumable);
  void dismiss(const std::shared_ptr<Resumable>& resumable) { resumables_.erase(resumable); }

  // Subscriptions are heard under their `sub`, and the events that have none under these names.
  static constexpr const char* kInbox = "inbox";
  static constexpr const char* kWorker = "worker";
  std::string new_name() { return std::to_string(++last_name_); }
  bool listen(const std::string& name, Listener listener);  // False if the name is taken.
  void stop_listening(const std::string& name) { listeners_.erase(name); }

 private:
  void dial();
  void on_frames(std::string_view bytes);
  void on_hello(const Reply& reply);
  void on_event(Event& event);
  void on_closed(const std::string& problem);
  void on_round_failed();
  void redial_soon();
  void fail_all(const Error& error);
  void shut_down(const Error& error);

  const Options options_;
  const std::vector<Address> addresses_;
  const std::unique_ptr<Reactor> reactor_;
  Budget budget_;
  CallTable calls_;
  std::set<std::shared_ptr<Resumable>> resumables_;
  std::shared_ptr<Ephemerals> ephemerals_;
  std::unordered_map<std::string, Listener> listeners_;
  std::uint64_t last_name_ = 0;

  std::unique_ptr<Socket> socket_;
  std::unique_ptr<Timer> timer_;  // Until the next dial, or the end of this one's time.
  std::size_t address_ = 0;
  bool online_ = false;
  bool ever_online_ = false;
  Instant online_since_;
  Millis backoff_{};
  std::minstd_rand jitter_{std::random_device{}()};
  Names round_problems_;               // One for each URL that has failed in this round.
  std::vector<Error> login_refusals_;  // In this round.
  Fault ended_;
};

}  // namespace blaster::client::detail
