#include "test/unit/work/master.hpp"

#include <algorithm>

#include "client/wire/binary.hpp"

namespace blaster::test {

bool WatchedDisk::rotten(std::string_view value) const {
  return !rot.empty() && value.find(rot) != std::string_view::npos;
}

void WatchedDisk::check(std::string_view key, std::string_view value) const {
  ++reads;
  if (rotten(value) || key == rotten_key) throw DamagedRecord{"store.db, page 7", key};
}

std::optional<std::string> WatchedDisk::get(std::string_view key) const {
  auto value = MemoryDisk::get(key);
  check(value ? key : "absent", value.value_or(""));
  return value;
}

void WatchedDisk::scan(const KeyRange& range, const Visitor& visit) const {
  MemoryDisk::scan(range, [&](std::string_view key, std::string_view value) {
    check(key, value);
    return visit(key, value);
  });
}

void WatchedDisk::commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) {
  writes += batch->records().size() + batch->cleared().size();
  MemoryDisk::commit(std::move(batch), std::move(done));
}

void WatchedDisk::fetch(Fetch wanted) {
  wanted.done = [this, done = std::move(wanted.done)](Fetched&& found) {
    std::erase_if(found, [this](const auto& record) { return rotten(record.second); });
    for (const auto& record : found) fetched_bytes += record.second.size();
    done(std::move(found));
  };
  MemoryDisk::fetch(std::move(wanted));
}

Master::Master(std::uint64_t seed) : host{seed} {
  loop.set_time({}, 1'800'000'000'000);
  start();
}

void Master::start() {
  journal_ = std::make_unique<Journal>(loop, disk);
  domain_ = std::make_unique<Domain>(
      DomainContext{id_, domain_prefix(id_), loop, *journal_, limits, grace}, memory_);
}

void Master::restart(std::size_t reached, std::int64_t downtime) {
  domain_.reset();
  journal_.reset();
  disk.restart(reached);
  loop.set_time(loop.now() + Millis{downtime}, loop.wall_millis() + downtime);
  start();
}

void Master::settle() {
  while (disk.unsynced() != 0 || loop.next().value_or(Instant::max()) <= loop.now()) {
    loop.run();
    if (disk.unsynced() != 0) disk.sync_one();
  }
}

void Master::pass(std::int64_t millis) {
  const auto end = loop.now() + Millis{millis};
  for (settle(); loop.now() < end; settle()) {
    const auto next = std::min(end, loop.next().value_or(end));
    loop.set_time(next, loop.wall_millis() + std::chrono::floor<Millis>(next - loop.now()).count());
  }
}

bool Master::holds_job_records() const {
  const auto& records = disk.records;
  return std::any_of(records.begin(), records.end(), [this](const auto& record) {
    return std::string_view{"CFLMQ"}.find(record.first.at(domain_prefix(id_).size())) ==
           std::string_view::npos;
  });
}

Awaited Master::ask(Request request, const Caller& caller) {
  auto awaited = std::make_shared<std::optional<Reply>>();
  request.domain = id_.name;
  domain_->handle({std::move(request), caller, 0, within},
                  {awaited, [place = awaited.get()](Reply&& reply) { *place = std::move(reply); }});
  return awaited;
}

Reply Master::call(Request request, const Caller& caller) {
  const auto awaited = ask(std::move(request), caller);
  settle();
  return awaited->value();
}

std::string Master::enqueue(const std::string& queue, const std::string& data,
                            std::int32_t priority, const JobOptions& options) {
  const auto added = add(job_write(queue, data, priority, options));
  if (added.error) throw std::runtime_error{added.error->message};
  settle();
  return added.job;
}

std::vector<Job> Master::pull(const std::string& queue, std::int64_t max, std::int64_t lease,
                              const Caller& caller) {
  auto request = on_queue(Op::pull, queue);
  request.max = max;
  request.lease = lease;
  return call(std::move(request), caller).jobs.value();
}

Job Master::pull_one(const std::string& queue, std::int64_t lease, const Caller& caller) {
  return pull(queue, 1, lease, caller).at(0);
}

std::vector<Job> Master::peek(const std::string& queue, const std::string& state) {
  std::vector<Job> jobs;
  auto request = on_queue(Op::peek, queue);
  request.state = state;
  do {
    const auto reply = call(request);
    jobs.insert(jobs.end(), reply.jobs->begin(), reply.jobs->end());
    request.page = reply.next.value_or("");
  } while (!request.page.empty());
  return jobs;
}

Reply Master::stats(const std::string& queue) { return call(on_queue(Op::stats, queue)); }

void Master::finish(const std::vector<Job>& jobs) {
  auto request = on_queue(Op::done, "");
  for (const auto& job : jobs) request.receipts.push_back(job.receipt.value());
  if (const auto fault = call(std::move(request)).error) throw std::runtime_error{fault->message};
}

void Master::disconnect(const Caller& caller) {
  call(as_report({work::NodeReport::Kind::changes, {caller.connection}}),
       {"", caller.incarnation, 0});
}

Slice job_write(const std::string& queue, const std::string& data, std::int32_t priority,
                const JobOptions& options) {
  ByteBuffer headers;
  ByteBuffer extras;
  for (const auto& header : options.headers) pack_header(headers, header.name, header.value);
  pack_extras(extras, {.headers = headers.view(),
                       .meta = options.meta,
                       .ttl = options.ttl,
                       .delay = options.delay,
                       .max_attempts = options.max_attempts,
                       .at = options.at,
                       .key = options.key,
                       .unique = options.unique});
  const Envelope envelope{.op = options.publish      ? Op::publish
                                : options.to.empty() ? Op::enqueue
                                                     : Op::send,
                          .domain = "JOBS",
                          .sender = options.sender,
                          .persistent = true,
                          .to = options.to};
  return Slice::of(BlockBuilder::of({.topic = queue,
                                     .dedupe = options.dedupe,
                                     .extras = extras.view(),
                                     .payload = data,
                                     .priority = priority}),
                   std::make_shared<const Envelope>(envelope));
}

Request on_queue(Op op, const std::string& queue, const std::string& job) {
  Request request;
  request.op = op;
  request.queue = queue;
  request.job = job;
  return request;
}

Request on_receipt(Op op, const std::optional<std::string>& receipt) {
  return with(on_queue(op, ""), &Request::receipt, receipt.value());
}

Request as_report(const work::NodeReport& report) {
  return with(on_queue(Op::work_notice, ""), &Request::notice, binary::encode(report));
}

}  // namespace blaster::test
