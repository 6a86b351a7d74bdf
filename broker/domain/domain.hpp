#pragma once

#include "broker/domain/dedupe.hpp"
#include "broker/domain/high_water_marks.hpp"
#include "broker/domain/queues/queue_engine.hpp"
#include "broker/domain/topics/master_log.hpp"

namespace blaster {

// All that the master of one domain, or of one of its partitions, owns.
class Domain {
 public:
  Domain(DomainContext context, LogMemory& memory);

  // A publish, send or enqueue. One with a write id takes effect once, however often it comes.
  Accepted write(std::shared_ptr<Message> message);
  // Settles all of a burst at once, as if each had been written. Returns false, having taken none,
  // if they must come one by one.
  bool write(const Message& like, const Burst& burst);
  // Any op but those three, `get` and Op::read_log.
  void handle(Command&& command, Responder respond);

  MasterLog& log() { return log_; }
  QueueEngine& work() { return work_; }
  HighWaterMarks& marks() { return marks_; }
  bool unused() const { return log_.unused() && marks_.empty() && work_.unused(); }

 private:
  Accepted write_once(std::shared_ptr<Message> message);
  Accepted apply(std::shared_ptr<Message> message);
  Reply erase(const Command& command);
  Reply open_durable(const Command& command);
  Reply acknowledge(const Command& command);

  DomainContext context_;
  MasterLog log_;
  Dedupe dedupe_;
  HighWaterMarks marks_;
  QueueEngine work_;
};

// `too_large`, if the payload is.
Fault check_payload(std::size_t bytes, const Limits& limits);

}  // namespace blaster
