#pragma once

#include <map>

#include "broker/domain/topics/consumer_group.hpp"

namespace blaster {

// What holds under any settings.
Fault check_terms(const JoinTerms& terms);

// A domain's consumer groups.
class ConsumerGroups {
 public:
  // The log's durable subscriptions must have been recovered.
  ConsumerGroups(const DomainContext& context, MasterLog& log);

  Result<std::weak_ptr<ConsumerGroup>> join(GroupMember& member, const JoinTerms& terms);

  // An `ack`, a drop or a `list` of groups.
  static bool concerns(const Request& request) {
    if (request.op == Op::list) return request.kind == "groups";
    return (request.op == Op::ack || request.op == Op::drop_durable) && !request.group.empty();
  }
  Reply handle(const Command& command);
  bool empty() const { return groups_.empty(); }

 private:
  void recover(std::string_view text, ConsumerGroup::Record record);
  Result<std::shared_ptr<ConsumerGroup>> make(const JoinTerms& terms);
  Seq start_of(const JoinTerms& terms);
  Reply acknowledge(const Request& request);
  Fault drop(const Command& command);
  Reply list(const Command& command);

  ConsumerGroup::Surroundings around_;
  std::map<std::string, std::shared_ptr<ConsumerGroup>> groups_;  // By GroupKey::text.
};

}  // namespace blaster
