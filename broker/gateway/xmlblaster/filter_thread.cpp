#include "broker/gateway/xmlblaster/filter_thread.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr Millis kVerdictPoll{1};
constexpr Millis kFilterBatchTime{10};
constexpr std::size_t kFilterBatchTasks = 64;

}  // namespace

void FilterThread::judge(QueryFilters filters, Slice message, Done done) {
  tasks_.push_back({std::move(filters), std::move(message), std::move(done)});
  if (!poll_.armed()) poll_.soon();
}

void FilterThread::start() {
  std::vector<const Task*> batch;
  for (std::size_t at = 0; at < std::min(tasks_.size(), kFilterBatchTasks); ++at) {
    batch.push_back(&tasks_[at]);
  }
  verdicts_ = std::async(std::launch::async, [batch = std::move(batch)] {
    const auto end = std::chrono::steady_clock::now() + kFilterBatchTime;
    std::vector<Result<bool>> verdicts;
    for (const auto* task : batch) {
      verdicts.push_back(task->filters.judge(task->message.front()));
      if (std::chrono::steady_clock::now() >= end) break;
    }
    return verdicts;
  });
}

void FilterThread::collect() {
  if (verdicts_.valid() && verdicts_.wait_for(Millis{0}) == std::future_status::ready) {
    for (const auto& verdict : verdicts_.get()) {
      const auto done = std::move(tasks_.front().done);
      tasks_.pop_front();
      done(verdict);
    }
  }
  if (tasks_.empty()) return;
  if (!verdicts_.valid()) start();
  poll_.after(kVerdictPoll);
}

}  // namespace blaster::xmlblaster
