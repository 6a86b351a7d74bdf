#include "broker/domain/topics/consumer_groups.hpp"

#include <utility>

#include "broker/base/lookup.hpp"
#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/topics/master_log.hpp"

namespace blaster {

Fault check_terms(const JoinTerms& terms) {
  if (auto fault = require_name("group", terms.group.name)) return fault;
  if (auto fault = check_name("topic", terms.group.selector.topic)) return fault;
  if (auto fault = check_name("user", terms.user)) return fault;
  if (auto fault = check_name("session", terms.hold)) return fault;
  if (auto fault = check_range("max", terms.max, 1, kMaxPageItems)) return fault;
  if (terms.member != 0 && terms.topics.size() <= JoinTerms::kMaxTopics) return std::nullopt;
  return Error{Code::bad_request, "a node has described a group's member wrongly"};
}

// One whose record is damaged gives out again all after its durable position.
ConsumerGroups::ConsumerGroups(const DomainContext& context, MasterLog& log)
    : around_{context, log, {context.limits}, [this](auto& key) { groups_.erase(key.text()); }} {
  const auto prefix = context.prefix + section::kConsumerGroups;
  const auto take = [&](std::string_view key, std::string_view value) {
    recover(key.substr(prefix.size()), binary::decode<ConsumerGroup::Record>(value));
    return true;
  };
  context.journal.scan_intact(starting_with(prefix), take, [&](std::string_view key) {
    recover(key.substr(prefix.size()), {});
  });
}

// One whose query is no longer accepted can only be dropped.
void ConsumerGroups::recover(std::string_view text, ConsumerGroup::Record record) {
  auto key = GroupKey::parse(text);
  const auto selector = Selector::compile(key.selector);
  groups_[std::string{text}] = std::make_shared<ConsumerGroup>(
      around_, std::move(key), selector ? *selector : Selector{}, std::move(record), true);
}

Result<std::weak_ptr<ConsumerGroup>> ConsumerGroups::join(GroupMember& member,
                                                          const JoinTerms& terms) {
  if (auto fault = check_terms(terms)) return *fault;
  const auto text = terms.group.text();
  const auto found = groups_.find(text);
  const auto group = found != groups_.end() ? found->second : make(terms);
  if (!group) return group.error();
  if (auto fault = (*group)->join(member, terms)) return *fault;
  return std::weak_ptr{groups_[text] = *group};
}

Result<std::shared_ptr<ConsumerGroup>> ConsumerGroups::make(const JoinTerms& terms) {
  const auto& context = around_.context;
  if (groups_.size() >= context.limits.durables) {
    return Error{Code::full, describe_domain(context.id.name) + " has " +
                                 std::to_string(groups_.size()) +
                                 " consumer groups; drop some, or raise limits/durables"};
  }
  const auto is_own = [&](const auto& entry) { return entry.second->user() == terms.user; };
  if (terms.quota != 0 &&
      std::cmp_greater_equal(std::ranges::count_if(groups_, is_own), terms.quota)) {
    return Error{Code::full, "this user has made " + std::to_string(terms.quota) +
                                 " consumer groups in the domain; drop some, or raise "
                                 "limits/userConnections"};
  }
  auto key = GroupKey::parse(terms.group.text());
  auto selector = Selector::compile(key.selector);
  if (!selector) return selector.error();
  ConsumerGroup::Record record{
      .user = terms.user, .ordered = terms.ordered, .for_guests = terms.guest};
  SeqSet{start_of(terms)}.append_to(record.owed.unread);
  return std::make_shared<ConsumerGroup>(around_, std::move(key), std::move(*selector),
                                         std::move(record), false);
}

Seq ConsumerGroups::start_of(const JoinTerms& terms) {
  auto& log = around_.log;
  const auto given = std::ranges::find_if(terms.after, [&](const Position& position) {
    return position.log == log.log() && log.has_had(position);
  });
  if (given != terms.after.end() && !terms.returning) return given->seq;
  const Instant since{Duration{terms.since}};
  if (terms.fresh && around_.context.loop.now() - since < Millis{1000}) return log.head();
  return std::max(log.position_at(since), given != terms.after.end() ? given->seq : 0);
}

Reply ConsumerGroups::handle(const Command& command) {
  const auto& request = command.request;
  if (request.op == Op::list) return list(command);
  return request.op == Op::ack ? acknowledge(request) : Reply{.error = drop(command)};
}

Reply ConsumerGroups::acknowledge(const Request& request) {
  const auto ack = binary::decode<GroupAck>(request.notice);
  const auto group = find_or_default(groups_, ack.group.text());
  if (!group) {
    return refusal(
        {Code::not_found, "the group '" + request.group + "' has been dropped; subscribe again"});
  }
  if (request.log != around_.log.log() || !around_.log.has_had(ack.newest)) return {};
  if (ack.claim == 0) {
    group->settle(ack.ranges);
    return {};
  }
  const auto outcome = group->claim(ack);
  return outcome ? Reply{.body = binary::encode(*outcome)} : refusal(outcome.error());
}

// `notice` has the key of one group; without it all of the name are meant. `force` is an admin's.
// With a `session`, only that hold is released. Its name is a secret, so anyone may.
Fault ConsumerGroups::drop(const Command& command) {
  const auto& request = command.request;
  if (!request.session.empty()) {
    if (const auto group = find_or_default(groups_, request.notice))
      group->release(request.session);
    return std::nullopt;
  }
  const auto from = request.notice.empty() ? request.group + '\0' : request.notice;
  Names doomed;
  for (auto at = groups_.lower_bound(from); at != groups_.end() && at->first.starts_with(from);
       ++at) {
    const auto& group = *at->second;
    if (!group.durable() || (!request.notice.empty() && at->first != from)) continue;
    if (!request.force && group.user() != command.caller.user) {
      return Error{Code::forbidden, "another user has made the group '" + request.group +
                                        "'; only that user or an admin may drop it"};
    }
    doomed.push_back(at->first);
  }
  for (const auto& text : doomed) groups_.extract(text).mapped()->drop();
  return std::nullopt;
}

Reply ConsumerGroups::list(const Command& command) {
  const auto& request = command.request;
  const auto names = command.names();
  const auto limit = static_cast<std::size_t>(request.limit.value_or(work::kDefaultLimit));
  Reply reply;
  auto& items = reply.items.emplace();
  for (auto at = groups_.lower_bound(request.page); at != groups_.end(); ++at) {
    auto& group = *at->second;
    const auto& topic = group.key().selector.topic;
    if (group.user() != command.caller.user && !names.covers(topic)) continue;
    if (items.size() >= limit) {
      reply.next = at->first;
      break;
    }
    items.push_back(group.describe());
  }
  return reply;
}

}  // namespace blaster
