#pragma once

#include "broker/session/common/ports.hpp"
#include "broker/session/lasting/feed.hpp"

namespace blaster {

// A gateway's side of a Session. As with any ClientSink, these calls come from inside the core's
// work: they may use the session's queue, and must leave the rest to a later turn.
//
// Of ClientSink's calls:
//   reply, reply_to_each  answer what was handed to Session::connection(). They may be those of an
//                         earlier client, so put Session::generation() in the ids.
//   deliver               is never called; see forward().
//   notify                has the other events: `erased`, `gap`, `error`, which has ended or
//                         suspended its feed, and so on. `sub` is the feed's name.
//   takes_requests        if true, a `request` comes through forward(), and is never queued.
//   congested             holds back every feed. Call Session::resume() when it ends.
//   dismiss               says that this is no longer the session's client, and must not use it
//                         after the call. `conflict` means that another has taken over.
class SessionClient : public ClientSink {
 public:
  enum class Screening { take, skip, later };

  // Messages that are not tracked. The delivery's `sub` is not the feed's name.
  virtual void forward(const Feed& feed, const Delivery& delivery) = 0;
  // More waits in the queue.
  virtual void queued() = 0;
  // For a feed that is `screened`; it may change the message, but must end no feed. `log` is empty
  // for a dirty read and for the correction of one. After `later` all feeds wait, and
  // Session::screen_again() repeats the question. They also wait while there is no client to ask.
  virtual Screening screen(const Feed& /*feed*/, std::string_view /*log*/, Pending& /*pending*/) {
    return Screening::take;
  }

 private:
  void deliver(const Delivery& /*delivery*/) final {}
};

}  // namespace blaster
