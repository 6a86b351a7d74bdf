#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/domain/queues/intake.hpp"
#include "broker/domain/queues/read_ahead.hpp"
#include "broker/log/slice.hpp"

namespace blaster::work {

template <class Text, class HeaderList>
struct BasicPayload {
  Text data;  // In an inbox: the whole message, encoded.
  Text content_type;
  HeaderList headers;
  std::int64_t max_attempts = 0;
  WriteId write_id;
  Text key;
  Text unique;
  bool escaped = false;  // `data` is the body of a JSON string, as it came.

  static void fields(auto& self, auto&& visit) {
    visit(1, "data", self.data);
    visit(2, "contentType", self.content_type);
    visit(3, "headers", self.headers);
    visit(4, "maxAttempts", self.max_attempts);
    visit(5, "originStream", self.write_id.stream);
    visit(6, "originNumber", self.write_id.number);
    visit(7, "key", self.key);
    visit(8, "unique", self.unique);
    visit(9, "escaped", self.escaped);
  }
};
// Both have one stored form. A view's headers are packed, as in Extras.
using Payload = BasicPayload<std::string, Headers>;
using PayloadView = BasicPayload<std::string_view, std::string_view>;

// Why a job came back or died.
struct FailureReason {
  std::uint64_t fence = 0;  // Of its last lease, while that receipt is still good.
  bool failed = false;      // That lease ended with `fail`.
  std::string reason;
  Time began = 0;  // These two are that lease's.
  std::string progress;

  static void fields(auto& self, auto&& visit) {
    visit(1, "fence", self.fence);
    visit(2, "failed", self.failed);
    visit(3, "reason", self.reason);
    visit(4, "began", self.began);
    visit(5, "progress", self.progress);
  }
};

// What the store holds of jobs beside their slots. Calls that take a JobSlot& set its flags, and
// the caller then stores it. Payloads of the last second or two are cached until they are taken.
class Payloads {
 public:
  Payloads(const DomainContext& context, const QueueState& queue_state)
      : context_{context},
        queue_state_{queue_state},
        keys_{queue_state.keys()},
        ahead_{context, queue_state},
        intake_{context, queue_state} {}

  // For a new job. Only one that is likely to be handed out at once stays escaped.
  void add(const Queue& queue, JobSlot& slot, PayloadView payload);
  void put(const Queue& queue, JobSlot& slot, const Payload& payload);
  // An error, which has been logged, if the record is damaged.
  Result<Payload> take(const Queue& queue, JobId id);
  // The same, but it stays cached.
  Result<Payload> read(const Queue& queue, JobId id) const;
  // The same for the job that the queue hands out, which those behind it are likely to follow.
  // Only here, and with `escaped`, may the payload still be so.
  Result<Payload> take_best(const Queue& queue, JobId id, bool escaped);
  bool in_memory(JobId id) const {
    return intake_.find(id) || young_.contains(id) || old_.contains(id) || ahead_.has(id);
  }

  void put_failure(const Queue& queue, JobSlot& slot, const FailureReason& failure);
  FailureReason failure(const Queue& queue, const JobSlot& slot) const;

  // Somebody has been told that the job is unfinished, and is likely to ask again.
  void put_asked(const Queue& queue, JobSlot& slot);
  bool asked(const Queue& queue, const JobSlot& slot) const;

  void put_alias(const Queue& queue, JobId id, const WriteId& write_id) {
    context_.journal.put(alias_key(queue, write_id), numbered("", id));
  }
  // An alias that the job's payload does not name. False if the job has too many of those.
  bool put_further_alias(const Queue& queue, JobSlot& slot, const WriteId& write_id);
  std::optional<JobId> find_alias(const Queue& queue, const WriteId& write_id) const;

  bool has_aliases(const Queue& queue) const;

  // These two leave the job's aliases, and return their keys. A bucket has none.
  Names erase_annotations(const Queue& queue, JobSlot& slot);
  // Erases the job's records but a small payload, which QueueState reclaims with its neighbours.
  [[nodiscard]] Names discard(const Queue& queue, JobSlot& slot, const WriteId& write_id);
  void erase_aliases(Names keys);
  bool idle() const { return intake_.empty(); }

 private:
  using Generation = absl::flat_hash_map<JobId, std::string>;

  std::string key(const Queue& queue, JobId id) const {
    return keys_(Section::payloads, queue.number, id);
  }
  std::string alias_key(const Queue& queue, const WriteId& write_id) const {
    return keys_(Section::aliases, queue.number, write_id.stream, write_id.number);
  }
  void put_record(const Queue& queue, JobId id, std::string record);
  Result<Payload> decode(const Queue& queue, JobId id,
                         std::optional<std::string_view> cached) const;
  std::optional<std::string> take_cached(JobId id);
  void age_cache();
  void report(const Queue& queue, const std::exception& damage) const;

  const DomainContext& context_;
  const QueueState& queue_state_;
  const Keys& keys_;
  ReadAhead ahead_;
  Intake intake_;
  std::string encoded_;   // Scratch, for short payloads.
  ByteBuffer unescaped_;  // Scratch.
  Generation young_;
  Generation old_;
  std::size_t young_bytes_ = 0;
  Timer aging_{context_.loop, [this] { age_cache(); }};
};

}  // namespace blaster::work
