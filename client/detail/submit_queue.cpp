#include "client/detail/submit_queue.hpp"

#include "client/wire/frames.hpp"

namespace blaster::client::detail {
namespace {

constexpr std::size_t kBytesPerBatch = 64 * 1024;

// An UnconfirmedPublish under the tags of Request, which takes longer to fill than this to encode.
struct PublishFields {
  const UnconfirmedPublish& publish;

  static void fields(auto& self, auto&& visit) {
    const auto& publish = self.publish;
    visit(1, "op", Op::publish);
    visit(3, "domain", publish.domain);
    visit(4, "topic", publish.topic);
    visit(5, "data", std::optional<std::string_view>{publish.data});
    visit(6, "contentType", publish.content_type);
    visit(7, "headers", publish.headers);
    visit(8, "meta", publish.meta);
    if (!publish.retain) visit(10, "retain", std::optional{false});
    if (publish.ttl) visit(11, "ttl", std::optional{publish.ttl->count()});
    visit(12, "priority", publish.priority);
    visit(21, "latest", publish.latest);
  }
};

}  // namespace

SubmitQueue::SubmitQueue(const Options& options, std::function<void(Work)> post,
                         std::function<void(Batch&)> take)
    : max_calls_{options.max_calls},
      max_bytes_{options.max_call_bytes},
      post_{std::move(post)},
      take_{std::move(take)} {}

bool SubmitQueue::encode(Submission& submission, const auto& record, WhenFull when_full) {
  std::unique_lock lock{mutex_};
  const auto fits = [&] {
    return calls_ == 0 || (calls_ < max_calls_ && bytes_ + submission.payload_bytes <= max_bytes_);
  };
  if (when_full == WhenFull::refuse && !fits()) return false;
  released_.wait(lock, fits);
  ++calls_;
  bytes_ += submission.payload_bytes;
  if (open_ == nullptr || open_->frames.size() >= kBytesPerBatch) open_batch();
  frames::append_request(open_->frames, record);
  open_->submissions.push_back(std::move(submission));
  return true;
}

bool SubmitQueue::add(Submission& submission, const Request& request, WhenFull when_full) {
  return encode(submission, request, when_full);
}

[[gnu::flatten]] bool SubmitQueue::add(Submission& submission, const UnconfirmedPublish& publish,
                                       WhenFull when_full) {
  return encode(submission, PublishFields{publish}, when_full);
}

void SubmitQueue::post(Work work) {
  const std::lock_guard lock{mutex_};
  open_ = nullptr;
  post_(std::move(work));
}

void SubmitQueue::release(std::size_t calls, std::size_t payload_bytes) {
  const std::lock_guard lock{mutex_};
  calls_ -= calls;
  bytes_ -= payload_bytes;
  released_.notify_all();
}

void SubmitQueue::wait_until_released() {
  std::unique_lock lock{mutex_};
  released_.wait(lock, [&] { return calls_ == 0; });
}

void SubmitQueue::open_batch() {
  auto batch = spares_.take();
  if (!batch) batch = std::make_shared<Batch>();
  open_ = batch.get();
  post_([this, batch = std::move(batch)] { hand_over(batch); });
}

void SubmitQueue::hand_over(const std::shared_ptr<Batch>& batch) {
  std::unique_lock lock{mutex_};
  if (open_ == batch.get()) open_ = nullptr;
  lock.unlock();
  take_(*batch);
  batch->frames.clear();
  batch->submissions.clear();
  lock.lock();
  spares_.keep(batch,
               batch->frames.capacity() + batch->submissions.capacity() * sizeof(Submission));
}

}  // namespace blaster::client::detail
