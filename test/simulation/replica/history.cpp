#include "test/simulation/replica/history.hpp"

#include <algorithm>

#include "broker/base/keys.hpp"

namespace blaster::test {
namespace {

constexpr unsigned kKeysPerDomain = 12;

std::string head_key() { return key_in("A", "head"); }
std::string stamp_of(History::Write write) { return "<" + std::to_string(write) + ">"; }

History::Write head_of(const Contents& contents) {
  const auto head = contents.find(head_key());
  return head == contents.end() ? 0 : std::stoul(head->second.substr(1));
}

}  // namespace

std::string key_in(const std::string& domain, const std::string& name) {
  return domain_prefix({domain}) + name;
}

Contents contents_of(const RecordSource& records, const std::string& domain) {
  Contents contents;
  records.scan(starting_with(key_in(domain, "")), [&](auto key, auto value) {
    contents.emplace(key, value);
    return true;
  });
  return contents;
}

Contents History::seed_domain(const std::string& domain, int count) {
  Contents added;
  for (int i = 0; i < count; ++i) {
    added[key_in(domain, "old" + std::to_string(i))] = std::to_string(random_());
  }
  writes_[0].contents.insert(added.begin(), added.end());
  return added;
}

History::Write History::begin_write(Write parent, WriteBatch& batch) {
  const auto write = writes_.size();
  auto contents = writes_[parent].contents;
  for (auto changes = 1 + random_() % 3; changes > 0; --changes) {
    const auto* domain = random_() % 2 == 0 ? "A" : "B";
    auto key = key_in(domain, {'k', static_cast<char>('a' + random_() % kKeysPerDomain)});
    const auto kind = random_() % 8;
    if (kind == 0) {
      auto end = key;
      end.back() += 3;
      contents.erase(contents.lower_bound(key), contents.lower_bound(end));
      batch.clear({key, end});
    } else if (kind == 1) {
      contents.erase(key);
      batch.erase(key);
    } else {
      batch.put(key, contents[key] = std::to_string(write) + std::string(random_() % 40, '.'));
    }
  }
  batch.put(head_key(), contents[head_key()] = stamp_of(write));
  writes_.push_back({parent, std::move(contents)});
  return write;
}

void History::committed(Write write) {
  ++commits_;
  if (includes(write, last_committed_)) {
    last_committed_ = write;
  } else if (!includes(last_committed_, write)) {
    throw BrokenPromise{"writes " + stamp_of(write) + " and " + stamp_of(last_committed_) +
                        " are both committed, and each lacks the other"};
  }
}

History::Write History::recognise(const RecordSource& records) const {
  auto contents = contents_of(records, "A");
  contents.merge(contents_of(records, "B"));
  const auto write = head_of(contents);
  if (contents != writes_.at(write).contents) {
    throw BrokenPromise{"the records are not what write " + stamp_of(write) + " left"};
  }
  return write;
}

bool History::includes(Write later, Write earlier) const {
  while (later > earlier) later = writes_[later].parent;
  return later == earlier;
}

bool History::is_stored(Write write, const Contents& store) const {
  const auto stamp = stamp_of(write);
  return includes(head_of(store), write) ||
         std::any_of(store.rbegin(), Contents::const_reverse_iterator{store.lower_bound("r")},
                     [&](const auto& record) { return record.second.find(stamp) != stamp.npos; });
}

}  // namespace blaster::test
