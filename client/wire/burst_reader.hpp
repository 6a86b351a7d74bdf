#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "client/wire/burst.hpp"
#include "client/wire/request.hpp"

namespace blaster {

// Reads the publishes that follow one which RequestReader has accepted, for as long as they repeat
// it byte for byte in all but the values of `topic` and `data`. What is repeated needs no second
// parsing or checking.
//
// Invariant: it takes only what RequestReader would accept, and finds the same topic and payload.
class BurstReader {
 public:
  BurstReader();
  ~BurstReader();
  BurstReader(const BurstReader&) = delete;
  BurstReader& operator=(const BurstReader&) = delete;

  // Only publishes that nobody waits for and that are not stored come in bursts.
  static bool may_lead(const Request& request) {
    return request.op == Op::publish && request.id.empty() && request.dedupe.empty() &&
           !request.persistent.value_or(false);
  }

  // These start an empty burst, given the bytes that the leading request was read from. They return
  // false if no request can follow it.
  bool follow_json(std::string_view object);
  bool follow_frame(std::string_view frame);

  // These take requests off the front until one is different or the burst is full.
  void read_json(std::string_view& text);
  void read_frames(std::string_view& frames);

  const Burst& burst() const { return burst_; }

 private:
  class Unescaper;

  bool follow(std::string_view request, std::string_view topic, std::string_view data);
  bool take_object(std::string_view& text);
  bool take_frame(std::string_view& frames);

  // The leading request around the two values, whose quotes or lengths count as part of them.
  std::string before_;
  std::string between_;
  std::string after_;
  bool topic_first_ = false;
  Burst burst_;
  std::unique_ptr<Unescaper> first_;
  std::unique_ptr<Unescaper> second_;
};

}  // namespace blaster
