#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "broker/base/loop.hpp"
#include "broker/session/common/ports.hpp"

namespace blaster {

// A connection to the core whose replies go to continuations. These run on a later turn, so they
// may make further requests. The ids that start with `?` are its own.
class CoreCaller : protected ClientSink {
 public:
  using Then = std::function<void(Reply&)>;

  void ask(Request& request, Then then);
  void ask(Write write, Then then);
  void tell(Request& request) { connection_->request(request); }
  bool has_connection() const { return connection_ != nullptr; }
  RequestSink& connection() { return *connection_; }
  bool paused() const { return paused_; }

  // These may be called from inside the core's work.
  void later(std::function<void()> action);
  void resume();  // Whenever congestion may have ended.

  // For a callback that must do nothing once this is gone.
  auto guard(auto action) const { return lifetime_.guard(std::move(action)); }
  void run_later_now();

 protected:
  explicit CoreCaller(Loop& loop) : timer_{loop, [this] { run_later_now(); }} {}

  // A derived class must give up its connection in its destructor, since the core calls it.
  void set_connection(std::unique_ptr<RequestSink> connection);
  static bool is_asked(std::string_view id) { return id.starts_with('?'); }
  void take_answer(const Reply& reply);  // Of a request that was asked.
  void note_paused(bool paused) { paused_ = paused; }
  virtual bool busy() const = 0;  // While true, the core sends no messages.

 private:
  std::string expect(Then then);  // Returns the id.
  bool congested() const final {
    if (!busy()) return false;
    core_waits_ = true;
    return true;
  }

  std::map<std::string, Then, std::less<>> asked_;  // By request id.
  std::uint64_t last_id_ = 0;
  std::vector<std::function<void()>> later_;
  Timer timer_;
  Lifetime lifetime_;
  bool paused_ = false;
  mutable bool core_waits_ = false;  // It has been told of congestion, and not yet of its end.
  std::unique_ptr<RequestSink> connection_;
};

// The message in an event from the core.
Slice message_in(Event event);

}  // namespace blaster
