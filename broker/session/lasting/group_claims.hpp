#pragma once

#include <deque>

#include "broker/base/loop.hpp"
#include "broker/session/lasting/feed.hpp"
#include "client/wire/reply.hpp"

namespace blaster {

class Session;

// What a durable group has offered to a feed that `keeps`, on its way into the session's queue.
//
// After a fault the group offers a message to a second member, so an offer alone does not make it
// the session's. The session stores it in a claim, and asks the master, which grants each message
// to one claim only. What is granted enters the queue in the checkpoint that removes the claim. A
// claim that a crash has interrupted is made again, and gets the same answer.
class GroupClaims {
 public:
  // `finished` may destroy this. It is called once no offer is left and the last outcome is on
  // disk, with the feed's request.
  GroupClaims(Session& session, std::uint64_t feed,
              std::function<void(std::string request)> finished);

  // These two may be called from inside the core's work.
  void offer(const Feed& feed, std::string_view log, Pending&& pending);
  // The feed has left its group, which gives to others what is not in a claim yet.
  void withdraw_offers() { offers_.clear(); }

  const std::string& request() const { return request_; }

  // For SessionRecords. An empty record is none.
  std::string record() const;
  void revive(std::string_view record);  // Throws binary::Malformed.
  bool unsaved = false;

 private:
  struct Offer {
    std::string log;
    Pending pending;
  };

  void advance();
  void open_claim();
  void note_change();
  void save();
  void ask_master();
  void take_answer(const Reply& reply);
  void rejoin();

  Session& session_;
  std::uint64_t feed_;
  std::function<void(std::string)> finished_;
  std::string request_;
  std::deque<Offer> offers_;
  // The open claim, whose messages are of one log and have one label.
  std::vector<Pending> claimed_;
  std::string log_;
  std::uint64_t number_ = 0;
  bool synced_ = true;    // The claim, or that it is over, is on disk.
  bool waiting_ = false;  // For the disk or the master.
  Timer timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
