#pragma once

#include <functional>

#include "broker/gateway/xmlblaster/context.hpp"

namespace blaster::xmlblaster {

// Store format 1 kept persistent sessions as topics of a private domain. This makes sessions of the
// core from them, and erases the topics once those are on disk.
class FormerSessions {
 public:
  // `made` gets each new session, before `done` is called.
  FormerSessions(SocketContext& context, std::function<void(Session&)> made,
                 std::function<void()> done);

 private:
  struct FormerRecord;

  void load_page(const std::string& page);
  void take_page(Reply& reply);
  void convert();
  void convert_record(const FormerRecord& record, Session*& session);
  Session* convert_session(const FormerRecord& record);
  void erase_topics();

  SocketContext& context_;
  std::function<void(Session&)> made_;
  std::function<void()> done_;
  std::string domain_;
  std::vector<Event> topics_;
  bool complete_ = true;  // No session has been left for the next start.
  Timer retry_{context_.loop, [this] { load_page(""); }};
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
