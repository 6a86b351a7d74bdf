#pragma once

#include "broker/session/lasting/core_caller.hpp"
#include "broker/session/lasting/feeds.hpp"
#include "broker/session/lasting/session_records.hpp"

namespace blaster {

class Sessions;

// What a client keeps from one connection to the next, in any protocol: subscriptions, deliveries
// that it has not acknowledged, a will, and the numbers of its writes. A gateway's session
// holds one connection to the core all its life, so leases and ephemeral values are the session's
// too. A native client's holds none; see NativeSession.
//
// It is in memory only, until store() is called. From then on a checkpoint follows each change
// within moments. It stores the persistent messages that wait together with the feeds' cursors, so
// at any crash a message is acknowledged, or in a record, or still ahead of its cursor. One that is
// acknowledged before the next checkpoint is never stored.
//
// Only the calls marked "anywhere" may be made from inside the core's work.
class Session final : public CoreCaller {
 public:
  using Done = std::function<void(const Fault&)>;
  static constexpr Millis kForever = Millis::max();

  Session(Sessions& table, std::uint64_t number, SessionHead head, ClaimsPtr claims);
  ~Session() override;

  const std::string& protocol() const { return head_.protocol; }
  const std::string& name() const { return head_.name; }
  const std::string& user() const { return head_.user; }
  Login login() const { return {user(), true, claims_}; }   // For asking about its rights.
  std::uint32_t generation() const { return generation_; }  // Rises with each attach().
  bool connected() const { return connected_; }
  bool ended() const { return ended_; }
  bool stored() const { return records_ != nullptr; }

  // The client. What was sent to an earlier one and not acknowledged waits again, at the front.
  // Sessions::open has dismissed that one.
  void attach(SessionClient& client, bool connected = true);
  // Its connection has ended: the will's delay and the linger start. With no linger the session
  // ends. Do not use the session after this call.
  void detach();
  // The same two, for a gateway that stays attached while its client is away.
  void set_connected(bool connected);
  // Publishes the will, if it has one; dismisses the client; removes the records. The object lives
  // at least until the turn's end.
  void end(const Error& reason);
  void end_later(const Error& reason);  // Anywhere.

  // Its user has logged in again. What waits and may no longer be read is dropped.
  void renew(const Login& login);
  // How long it outlives a connection, time that the node is down included. 0 at first.
  void set_linger(Millis linger);
  Millis linger() const { return Millis{head_.linger}; }
  void set_shape(const PendingQueue::Shape& shape);
  // A `publish`, made once as the session's user: `delay` after the connection has ended, unless
  // another comes first, or else when the session ends. A new connection starts with none.
  void set_will(const Write& publish, Millis delay);
  void clear_will();
  // Bytes that only the gateway reads. Anywhere.
  const std::string& data() const { return head_.data; }
  void set_data(std::string data);

  // Lets a gateway's state for the session live as long as what waits in later() can.
  void keep_alive(std::shared_ptr<void> companion) { companion_ = std::move(companion); }
  void* companion() const { return companion_.get(); }

  // From now on it survives restarts.
  void store();
  // Takes a checkpoint, and calls `done` on a later turn, once that is on disk; also for a session
  // that is not stored, but not if it is destroyed first. Calls of one turn share a checkpoint and
  // are answered in order. The fault is that the disk is full. Anywhere.
  void save(Done done);

  // `request` is any `subscribe`, without `sub`, `after` or `since`. `done` is called on a later
  // turn, and once the feed is stored if the session is. A feed of that name that selects the same
  // keeps its place and takes the new options; it sends the initial values again if asked to.
  void subscribe(FeedOptions options, Request request, Done done) {
    feeds_.subscribe(std::move(options), std::move(request), std::move(done));
  }
  // False if there is none. What it has queued stays. Anywhere; save() makes it last.
  bool unsubscribe(std::string_view name) { return feeds_.remove(name); }
  const Feed* feed(std::string_view name) const { return feeds_.find(name); }
  SessionFeeds& feeds() { return feeds_; }
  void screen_again() { feeds_.take_arrivals(); }  // Anywhere but inside screen().

  // All that follows: anywhere.
  PendingQueue& queue() { return queue_; }
  const PendingQueue& queue() const { return queue_; }
  // Whether it is full or not.
  void push(Pending pending);
  // Removes it, sent or not. Nothing happens if there is no such number.
  void acknowledge(std::uint64_t number);
  // The same, but its lease is not marked as handled.
  void give_back(std::uint64_t number);
  // Notes how far the exchange over a delivery has come, such as its packet id. A marked delivery
  // is stored with its mark, even if it is not persistent. After save() it cannot come again as a
  // new one.
  void mark(std::uint64_t number, std::uint64_t mark);

  // A `dedupe` key for a write that the client may repeat under `tag`, such as a packet id: the
  // same until that is released. save() before the write leaves, and after a release before the
  // client may use the tag again. The gateway bounds the number of tags.
  std::string key_for_write(std::uint64_t tag);
  bool holds_write(std::uint64_t tag) const;
  std::size_t held_writes() const;
  bool release_write(std::uint64_t tag);  // False if it was not held.

 private:
  friend class GroupClaims;
  friend class Sessions;
  friend class SessionFeeds;
  friend class SessionRecords;

  void reply(const Reply& reply) override;
  void reply_to_each(const Slice& writes, const Reply& first) override;
  void deliver(const Delivery& delivery) override { feeds_.deliver(delivery); }
  void notify(const Event& event) override { feeds_.notify(event); }
  bool takes_requests() const override { return client_ != nullptr && client_->takes_requests(); }
  void pause(bool paused) override;
  void dismiss(const Error& reason) override { end_later(reason); }
  std::optional<bool> was_behind(std::string_view sub) const override {
    return feeds_.was_behind(sub);
  }
  void note_behind(std::string_view sub, bool behind) override { feeds_.note_behind(sub, behind); }
  bool busy() const override;

  void connect(Login login);
  void drop_client(const Error& reason);
  void enqueue(Pending&& pending);  // Without telling the client.
  void remove(const Pending& pending);
  void head_changed();
  void changed(bool urgent = true);
  Fault checkpoint();
  void checkpoint_with_next_commit();
  void count_connection(int change);
  void drop_borrowed();
  void watch_absence(Duration delay);
  void answer_savers();
  void check_absence();
  void publish_will();
  NumberedWrites& writes();
  std::uint64_t next_write();

  Sessions& table_;
  std::uint64_t number_;  // In its records' keys.
  SessionHead head_;
  ClaimsPtr claims_;
  SessionClient* client_ = nullptr;
  std::uint32_t generation_ = 0;
  std::uint32_t open_wills_ = 0;  // Published and not answered. The object lives until they are.
  bool connected_ = false;
  bool ended_ = false;
  Instant left_{};  // When its last connection ended.
  PendingQueue queue_;
  SessionFeeds feeds_{*this};
  // Most sessions need none of these.
  std::unique_ptr<SessionRecords> records_;
  std::unique_ptr<NumberedWrites> writes_;
  std::unique_ptr<Timer> absence_;
  std::vector<Done> savers_;
  std::shared_ptr<void> companion_;
};

}  // namespace blaster
