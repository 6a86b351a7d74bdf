#pragma once

#include "broker/domain/dedupe.hpp"
#include "broker/domain/high_water_marks.hpp"
#include "broker/domain/queues/queue_engine.hpp"
#include "broker/domain/topics/master_log.hpp"

namespace blaster {

// All that the master of one domain, or of one of its partitions, owns. A write or command that
// meets a damaged record is refused, and the domain goes on.
class Domain {
 public:
  Domain(DomainContext context, LogMemory& memory)
      : context_{std::move(context)}, log_{context_, memory} {}

  // Takes the first of the publishes, sends or enqueues, and as many as fare alike. One with a
  // write id takes effect once, however often it comes.
  Accepted write(const Slice& writes);
  // Any op but those three, `get` and Op::read_log.
  void handle(Command&& command, Responder respond);

  MasterLog& log() { return log_; }
  QueueEngine& work() { return work_; }
  HighWaterMarks& marks() { return marks_; }
  bool unused() const { return log_.unused() && marks_.empty() && work_.unused(); }

 private:
  Accepted write_once(const Slice& writes);
  Accepted publish(const Slice& writes);
  Accepted enqueue(Slice write);
  Reply handle_topic_op(const Command& command);
  Reply erase(const Command& command);
  Reply open_durable(const Command& command);
  Reply acknowledge(const Command& command);

  DomainContext context_;
  MasterLog log_;
  Dedupe dedupe_{context_};
  HighWaterMarks marks_{context_};
  QueueEngine work_{context_};
};

}  // namespace blaster
