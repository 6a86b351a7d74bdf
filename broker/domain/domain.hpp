#pragma once

#include "broker/domain/dedupe.hpp"
#include "broker/domain/queues/work.hpp"
#include "broker/domain/stream_marks.hpp"
#include "broker/domain/topics/master_log.hpp"

namespace blaster {

// All that the master of one domain, or of one of its partitions, owns.
class Domain {
 public:
  Domain(DomainContext context, FeedPool& pool);

  // A publish, send or enqueue. One with an origin takes effect once, however often it comes.
  Accepted write(std::shared_ptr<Message> message);
  // Settles all of a burst at once, as if each had been written. Returns false, having taken none,
  // if they must come one by one.
  bool write(const Message& like, const Burst& burst);
  // Any op but those three, `get` and Op::read_log.
  void handle(Command&& command, Responder respond);

  MasterLog& log() { return log_; }
  Work& work() { return work_; }
  StreamMarks& marks() { return marks_; }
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
  StreamMarks marks_;
  Work work_;
};

// `too_large`, if the payload is.
Fault check_payload(std::size_t bytes, const Limits& limits);

}  // namespace blaster
