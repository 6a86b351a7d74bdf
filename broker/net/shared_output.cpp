#include "broker/net/shared_output.hpp"

namespace blaster {

SharedBytes SharedOutput::share(std::string_view bytes) {
  constexpr std::size_t kChunkBytes = 120 * kKiB;  // Below the size that malloc maps afresh.
  ChunkedBytes shared{.size = bytes.size()};
  while (!bytes.empty()) {
    const auto size = (bytes.size() - 1) % kChunkBytes + 1;
    shared.chunks.push_back(intern(bytes.substr(0, size)));
    bytes.remove_prefix(size);
  }
  return std::make_shared<const ChunkedBytes>(std::move(shared));
}

SharedBytes SharedOutput::share(const std::string& key,
                                const std::function<std::string_view()>& make) {
  if (const auto found = by_key_.find(key); found != by_key_.end()) return found->second.lock();
  const auto made = share(make());
  SharedBytes listed{made.get(), [this, key, owner = made](const ChunkedBytes*) mutable {
                       by_key_.erase(key);
                       owner.reset();
                     }};
  by_key_.emplace(key, listed);
  return listed;
}

std::shared_ptr<const std::string> SharedOutput::intern(std::string_view chunk) {
  if (const auto found = chunks_.find(chunk); found != chunks_.end()) return found->second.lock();
  std::shared_ptr<const std::string> kept{new std::string{chunk}, [this](const std::string* last) {
                                            bytes_ -= last->size();
                                            chunks_.erase(*last);
                                            delete last;
                                          }};
  bytes_ += chunk.size();
  chunks_.emplace(*kept, kept);
  return kept;
}

void OutputQueue::push(SharedBytes bytes) {
  seal_tail();
  queued_ += bytes->size;
  if (bytes->size > 0) pieces_.push_back(std::move(bytes));
}

void OutputQueue::seal_tail() {
  if (!tail_.empty()) push(shared_.share(std::exchange(tail_, {}).view()));
}

std::string_view OutputQueue::front() {
  if (pieces_.empty()) seal_tail();
  return std::string_view{*pieces_.front()->chunks[chunk_]}.substr(offset_);
}

void OutputQueue::pop(std::size_t size) {
  const auto& chunks = pieces_.front()->chunks;
  queued_ -= size;
  offset_ += size;
  if (offset_ < chunks[chunk_]->size()) return;
  offset_ = 0;
  if (++chunk_ < chunks.size()) return;
  chunk_ = 0;
  pieces_.pop_front();
}

}  // namespace blaster
