#pragma once

#include <memory>

#include "broker/base/command.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

// A domain's queues, buckets, elections, inboxes and registries.
class QueueEngine {
 public:
  // Recovers from the domain's records. Writes none until there is something to keep.
  explicit QueueEngine(const DomainContext& context);
  ~QueueEngine();

  // Adds the job of an `enqueue` or `send`. A refusal changes nothing. The caller sees to `dedupe`,
  // and answers after the commit. A job with a write id can be named by forwarded_job_id as well.
  WriteResult add(const Slice& write);

  // Lets `repeat`, which `dedupe` found to be a copy of `job`, name that job too.
  void add_alias(const Message& repeat, const std::string& job);

  // Keeps a queued write that its master refused as a dead job of `__sys__undelivered`.
  void add_undelivered(const Message& write, const Error& reason);
  std::int64_t undelivered() const;  // How many it keeps.

  std::int64_t scheduled() const;  // The ticks of its schedules, in this run.
  std::size_t inbox_size(std::string_view user) const;
  bool has_queue(std::string_view name) const;

  // What counts against the limits.
  struct Census {
    std::size_t queues = 0;
    std::size_t jobs = 0;
    std::size_t ids = 0;
  };
  Census census() const;
  Census growth_by(const Request& request) const;  // At most, if it were carried out now.

  // Every op of queues, elections and registries, `list` of those, `delete`, and Op::work_notice.
  void handle(Command&& command, Responder respond);

  // It holds nothing and nobody waits for work, so the domain may be dropped after dismiss_nodes().
  bool emptied() const;
  // Nor does any node send it keep-alives.
  bool unused() const;
  void dismiss_nodes();
  // A keep-alive's answer where there is no domain. Empty for any other request.
  static std::optional<Reply> answer_without_domain(const Request& request, Loop& loop);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// The id of a job that is still on its way to the master.
std::string forwarded_job_id(const WriteId& write_id, std::uint32_t partition);

}  // namespace blaster
