#pragma once

#include <functional>
#include <map>

#include "broker/session/lasting/core_caller.hpp"

namespace blaster {

// An `erase` that takes that value of that log, and leaves its topic.
Request consume_request(const std::string& log, const Message& value);

// This node's claims to values that wait for one consumer. The master grants each value to one
// claim at a time, and only a node that has died or is cut off lets a claim run out.
//
// Invariant: a value that has been dealt with stays claimed here until its master knows. So no
// outage gives it to another consumer at this node.
class ValueClaims {
 public:
  // `core` acts in the node's own name, since a consumer needs only the right to read.
  ValueClaims(Loop& loop, CoreCaller& core) : loop_{loop}, core_{core} {}

  // `done` is called on a later turn. A claim that is won must be ended by one of the next two.
  void take(const std::string& log, const Message& value, std::function<void(bool won)> done);
  // These may be called from inside the core's work.
  void consume(const Position& value);
  void give_back(const Position& value, std::function<void()> done);

 private:
  using Key = std::pair<std::string, Seq>;  // The value's position.
  struct Held {
    Held(Loop& loop, Request request, std::function<void()> due)
        : request{std::move(request)}, timer{loop, std::move(due)} {}

    Request request;  // It has no `lease` once the value has been dealt with.
    Timer timer;
  };

  void tell_master(const Key& key);

  Loop& loop_;
  CoreCaller& core_;
  std::map<Key, Held> held_;
  Lifetime lifetime_;
};

}  // namespace blaster
