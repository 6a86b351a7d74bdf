#include "broker/domain/topics/group_backlog.hpp"

namespace blaster {

Seq GroupBacklog::Record::floor() const {
  const auto first = unread.front().first;
  return (returned.empty() ? first : std::min(first, returned.front().first)) - 1;
}

SeqSet GroupBacklog::Record::surely_owed() const {
  SeqSet owed{unread};
  for (const auto& one : served) owed.remove_through(one.through);
  for (const auto& range : returned) owed.add(range);
  return owed;
}

GroupBacklog::GroupBacklog(const Record& record)
    : unread_{record.unread}, due_{SeqSet::of(record.returned)} {
  for (const auto& [topics, through] : record.served) {
    readerships_.push_back({topics.filter(), through});
  }
}

GroupBacklog::Record GroupBacklog::record(SeqRanges unsettled) const {
  for (const auto* numbers : {&due_, &put_back_}) {
    numbers->for_each_range([&](const SeqRange& range) { unsettled.push_back(range); });
  }
  Record record{.returned = sorted_and_joined(std::move(unsettled))};
  unread_.append_to(record.unread);
  for (const auto& [rights, through, members] : readerships_) {
    if (through > unread_.floor()) record.served.push_back({TopicBounds::of(rights), through});
  }
  return record;
}

bool GroupBacklog::add_member(const NameFilter& rights) {
  auto found = std::ranges::find(readerships_, rights, &Readership::rights);
  if (found == readerships_.end()) found = readerships_.insert(found, {rights});
  return found->members++ == 0 && (skipping_ || !put_back_.empty());
}

void GroupBacklog::remove_member(const NameFilter& rights) {
  --std::ranges::find(readerships_, rights, &Readership::rights)->members;
  forget_idle_rights();
}

std::size_t GroupBacklog::rights_with(const NameFilter& rights) const {
  const bool known =
      std::ranges::find(readerships_, rights, &Readership::rights) != readerships_.end();
  return readerships_.size() + (known ? 0 : 1);
}

void GroupBacklog::forget_idle_rights() {
  std::erase_if(readerships_, [this](const Readership& one) {
    return one.members == 0 && one.through <= unread_.floor();
  });
}

Seq GroupBacklog::begin_pass(bool keeps) {
  keeps_ = keeps;
  std::exchange(put_back_, SeqSet::of({})).for_each_range([this](auto& one) { due_.add(one); });
  std::optional<Seq> least_served;
  for (const auto& [rights, through, members] : readerships_) {
    if (members > 0) least_served = std::min(least_served.value_or(through), through);
  }
  if (!keeps) unread_.remove_through(least_served.value_or(0));
  const auto start = std::min(due_.floor(), std::max(unread_.floor(), least_served.value_or(0)));
  skipping_ = start > unread_.floor();
  return start;
}

void GroupBacklog::take(const Slice& entries, absl::FunctionRef<void(const Slice&)> deal) {
  SeqRanges dealt;
  const auto deal_range = [&](const SeqRange& range) {
    deal(entries.sub(static_cast<std::uint32_t>(range.first - entries.seq),
                     static_cast<std::uint32_t>(range.last - range.first + 1)));
  };
  if (takes_all_unread(entries.seq)) {
    unread_.for_each_within({entries.seq, entries.last_seq()}, deal_range);
  } else {
    for (std::uint32_t index = 0; index < entries.count; ++index) {
      const auto message = entries[index];
      if (is_to_be_dealt(message)) append_range(dealt, {message.seq, message.seq});
    }
  }
  advance_to(entries.last_seq());
  std::ranges::for_each(dealt, deal_range);
}

// The usual case, in which no message has to be looked at.
bool GroupBacklog::takes_all_unread(Seq first) const {
  bool reads_all = !keeps_;
  for (const auto& [rights, through, members] : readerships_) {
    if (through >= first) return false;
    reads_all = reads_all || (members > 0 && rights.all());
  }
  return reads_all && due_.empty();
}

bool GroupBacklog::is_to_be_dealt(const Message& message) {
  if (due_.contains(message.seq)) return true;
  if (!unread_.contains(message.seq) || was_taken(message)) return false;
  const auto reads_it = [&](const Readership& one) {
    return one.members > 0 && one.rights.admits(message.topic);
  };
  if (!keeps_ || std::ranges::any_of(readerships_, reads_it)) return true;
  if (!std::exchange(skipping_, true)) unread_.remove_through(message.seq - 1);
  return false;
}

bool GroupBacklog::was_taken(const Message& message) const {
  return std::ranges::any_of(readerships_, [&](const Readership& one) {
    return message.seq <= one.through && one.rights.admits(message.topic);
  });
}

void GroupBacklog::advance_to(Seq position) {
  due_.remove_through(position);
  if (!skipping_) unread_.remove_through(position);
  for (auto& [rights, through, members] : readerships_) {
    if (members > 0) through = std::max(through, position);
  }
  forget_idle_rights();
}

// What lies behind the pass is accounted for, and removing it would cut `unread_` into shreds.
void GroupBacklog::settle(const SeqRange& range, Seq position) {
  due_.remove(range);
  put_back_.remove(range);
  if (range.last > position) unread_.remove({std::max(range.first, position + 1), range.last});
}

void GroupBacklog::forget_through(Seq seq) {
  for (auto* numbers : {&unread_, &due_, &put_back_}) numbers->remove_through(seq);
}

void GroupBacklog::rewind_to(Seq position) {
  unread_ = SeqSet{position};
  due_ = put_back_ = SeqSet::of({});
  skipping_ = false;
  for (auto& readership : readerships_) readership.through = 0;
}

}  // namespace blaster
