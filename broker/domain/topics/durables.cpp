#include "broker/domain/topics/durables.hpp"

#include "broker/base/names.hpp"

namespace blaster {
namespace {

struct DurableRecord {
  std::string name;
  std::string user;
  SelectorText selector;
  Seq acknowledged = 0;
  Seq passed = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "user", self.user);
    visit(3, "selector", self.selector);
    visit(4, "acknowledged", self.acknowledged);
    visit(5, "passed", self.passed);
  }
};

}  // namespace

Durables::Durables(const DomainContext& context, StoredLog& stored_log)
    : context_{context}, stored_log_{stored_log} {
  const auto records = starting_with(context.prefix + section::kDurables);
  context.journal.for_each(records, [&](std::string_view /*key*/, std::string_view value) {
    const auto record = binary::decode<DurableRecord>(value);
    auto selector = Selector::compile(record.selector);
    // One whose query is no longer accepted must still lose nothing.
    durables_[{record.name, record.user}] = {selector ? *selector : Selector{}, record.acknowledged,
                                             record.passed};
  });
}

std::optional<Seq> Durables::resume(const std::string& user, const std::string& name,
                                    Selector selector) {
  const auto found = durables_.find({name, user});
  if (found == durables_.end()) return std::nullopt;
  auto& durable = found->second;
  if (durable.selector.text() != selector.text()) {
    durable = {std::move(selector), durable.acknowledged, durable.acknowledged};
    lowest_offset_ = 0;
    save(found->first, durable);
  }
  // Starting in the trimmed part would look like a loss.
  return std::max(durable.acknowledged, std::min(durable.passed, stored_log_.trimmed()));
}

Fault Durables::create(const std::string& user, const std::string& name, Selector selector,
                       Seq position) {
  if (auto fault = context_.journal.check_free_space()) return fault;
  if (durables_.size() >= context_.limits.durables) {
    return Error{Code::full, describe_domain(context_.id.name) + " has " +
                                 std::to_string(durables_.size()) +
                                 " durable subscriptions; drop some, or raise limits/durables"};
  }
  stored_log_.establish();
  const Name full_name{name, user};
  save(full_name, durables_[full_name] = {std::move(selector), position, position});
  lowest_offset_ = 0;
  return std::nullopt;
}

Fault Durables::acknowledge(const std::string& user, const std::string& name, Seq seq) {
  const auto found = durables_.find({name, user});
  if (found == durables_.end()) {
    return Error{Code::not_found,
                 "the durable subscription '" + name + "' has been dropped; subscribe again"};
  }
  auto& durable = found->second;
  if (seq <= durable.acknowledged) return std::nullopt;
  durable.acknowledged = seq;
  durable.passed = std::max(durable.passed, seq);
  durable.waiting = false;
  save(found->first, durable);
  return std::nullopt;
}

void Durables::drop(const std::string& user, const std::string& name) {
  if (durables_.erase({name, user}) > 0) context_.journal.erase(key({name, user}));
}

void Durables::list(const Request& request, Reply& reply) const {
  const auto limit = static_cast<std::size_t>(request.limit.value_or(1000));
  const auto split = request.page.find('\0');
  Name from{request.page.substr(0, split), {}};
  if (split != std::string::npos) from.second = request.page.substr(split + 1);
  auto& items = reply.items.emplace();
  for (auto at = durables_.lower_bound(from); at != durables_.end(); ++at) {
    const auto& [name, durable] = *at;
    if (items.size() >= limit) {
      reply.next = name.first + '\0' + name.second;
      return;
    }
    auto& item = items.emplace_back();
    item.name = name.first;
    item.user = name.second;
    item.log = stored_log_.log();
    item.seq = durable.acknowledged;
    item.bytes = 0;
    stored_log_.walk(durable.passed, ~Seq{0} - 1, [&](const StoredLog::Stored& stored) {
      item.bytes = static_cast<std::int64_t>(stored_log_.end_offset() - stored.offset);
      return false;
    });
  }
}

Fault Durables::admit(const Message& message, Seq head) {
  const auto end = stored_log_.end_offset();
  const auto limit = context_.limits.durable_bytes;
  if (durables_.empty() || end - lowest_offset_ <= limit) return std::nullopt;
  auto lowest = end;
  for (auto& [name, durable] : durables_) {
    if (end - durable.offset > limit) skip_unmatched(durable, head);
    lowest = std::min(lowest, durable.offset);
    if (durable.waiting && end - durable.offset > limit && durable.selector.matches(message)) {
      return Error{Code::full, "the durable subscription '" + name.first + "' of user '" +
                                   name.second +
                                   "' has more than limits/durableBytes unacknowledged; let it "
                                   "catch up, drop it, or raise the limit"};
    }
  }
  lowest_offset_ = lowest;
  return std::nullopt;
}

Seq Durables::trim_limit(Seq head) {
  if (durables_.empty()) return head;
  const auto earliest = [&] {
    return std::min_element(durables_.begin(), durables_.end(),
                            [](auto& a, auto& b) { return a.second.passed < b.second.passed; });
  };
  const auto slowest = earliest();
  const auto before = slowest->second.passed;
  if (before < stored_log_.next_trim() + kPageSteps) skip_unmatched(slowest->second, head);
  if (slowest->second.passed != before) save(slowest->first, slowest->second);
  return std::min(head, earliest()->second.passed);
}

void Durables::skip_unmatched(Durable& durable, Seq head) {
  if (durable.waiting) return;
  std::size_t steps = 0;
  bool any = false;
  stored_log_.walk(durable.passed, head, [&](StoredLog::Stored stored) {
    any = true;
    for (; !stored.entries.empty() && steps < kPageSteps; stored.drop_through(durable.passed)) {
      const auto entry = stored.entries.front();
      durable.waiting = durable.selector.matches(entry);
      if (durable.waiting) break;
      durable.passed = entry.seq;
      steps += durable.selector.cost() + entry.payload.size() / kKiB;
    }
    durable.offset = std::min(stored.offset, stored_log_.end_offset());
    return !durable.waiting && steps < kPageSteps;
  });
  if (!any) durable.offset = stored_log_.end_offset();
}

void Durables::save(const Name& name, const Durable& durable) {
  context_.journal.put(
      key(name), binary::encode(DurableRecord{name.first, name.second, durable.selector.text(),
                                              durable.acknowledged, durable.passed}));
}

std::string Durables::key(const Name& name) const {
  return context_.prefix + section::kDurables + name.first + '\0' + name.second;
}

}  // namespace blaster
