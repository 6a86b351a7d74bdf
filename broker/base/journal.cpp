#include "broker/base/journal.hpp"

namespace blaster {

WriteBatch& Journal::open() {
  changed_ = true;
  if (!sent_) send_timer_.last();
  return open_;
}

std::optional<std::string> Journal::get(std::string_view key) const {
  if (!sent_) return Overlay{disk_, open_}.get(key);
  const Overlay sent{disk_, *sent_};
  return Overlay{sent, open_}.get(key);
}

void Journal::scan(const KeyRange& range, const Visitor& visit) const {
  if (!sent_) return Overlay{disk_, open_}.scan(range, visit);
  const Overlay sent{disk_, *sent_};
  Overlay{sent, open_}.scan(range, visit);
}

void Journal::scan_intact(KeyRange range, const Visitor& visit,
                          const std::function<void(std::string_view key)>& lost) {
  for (bool going = true; going;) {
    try {
      return scan(range, [&](auto key, auto value) { return going = visit(key, value); });
    } catch (const DamagedRecord& damage) {
      if (disk_.shared()) throw;
      const auto& key = damage.key();
      if (damaged_.insert(key).second) loop_.log(Severity::error, damage.what());
      if (!range.contains(key)) return;
      lost(key);
      range.from = key + '\0';
    }
  }
}

void Journal::fetch(Fetch wanted) {
  wanted.leave_out(open_);
  if (sent_) wanted.leave_out(*sent_);
  disk_.fetch(std::move(wanted));
}

void Journal::after_commit(Callback done, std::size_t held_bytes) {
  if (disk_.shared()) open();
  if (changed_) {
    after_open_.push_back(std::move(done));
    held_open_ += held_bytes;
  } else if (sent_) {
    after_sent_.push_back(std::move(done));
    held_sent_ += held_bytes;
  } else {
    done();
  }
}

void Journal::before_commit(Callback write) {
  open();
  writers_.push_back(std::move(write));
}

Fault Journal::check_free_space() const {
  if (!disk_.full()) return std::nullopt;
  return Error{Code::full,
               "the node's store is full; free disk space, raise store/maxBytes, or delete or "
               "finish stored work, and writes resume by themselves"};
}

void Journal::send() {
  while (!writers_.empty()) {
    for (auto& write : std::exchange(writers_, {})) write();
  }
  send_timer_.cancel();
  sent_ = std::make_shared<const WriteBatch>(std::exchange(open_, {}));
  changed_ = false;
  auto due = std::exchange(after_sent_, std::exchange(after_open_, {}));
  held_sent_ = std::exchange(held_open_, 0);
  sent_at_ = loop_.now();
  disk_.commit(sent_, lifetime_.guard([this] { committed(); }));
  for (auto& done : due) done();
}

// If another batch waits, the callbacks wait until that is sent, so that the disk works meanwhile.
// A group's leader may hand over as soon as nothing is under way, so there they run at once.
// `sent_` stays set while they run, so that those they add queue up behind the rest.
void Journal::committed() {
  ++commits_;
  commit_times_.add(loop_.now() - sent_at_);
  if (changed_ && !disk_.shared()) return send_timer_.last();
  while (!after_sent_.empty()) {
    for (auto& done : std::exchange(after_sent_, {})) done();
  }
  sent_.reset();
  held_sent_ = 0;
  if (changed_) send_timer_.last();
}

}  // namespace blaster
