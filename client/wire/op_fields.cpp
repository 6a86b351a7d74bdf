#include "client/wire/op_fields.hpp"

#include <algorithm>

namespace blaster {

const std::vector<OpFields>& public_ops() {
  static const std::vector<OpFields> ops{
      {Op::hello, "", "user password token batch binary pieces session linger seq"},
      {Op::ping, "", ""},
      {Op::status, "", ""},
      {Op::list, "kind", "domain limit page"},
      {Op::remove, "queue|registry", "domain force"},
      {Op::publish, "topic data",
       "domain contentType headers meta persistent retain ttl priority dedupe latest ephemeral"},
      {Op::subscribe, "sub",
       "domain topic xpath initial after since durable latest progress group ordered max"},
      {Op::unsubscribe, "sub|durable|group", "drop domain user"},
      {Op::ack, "sub log seq", ""},
      {Op::get, "", "domain topic xpath history limit page"},
      {Op::erase, "topic", "domain"},
      {Op::send, "to topic data",
       "domain contentType headers meta persistent retain ttl priority dedupe"},
      {Op::inbox, "", "domain lease stop"},
      {Op::enqueue, "queue data",
       "domain contentType headers priority delay ttl maxAttempts dedupe at key unique"},
      {Op::modify, "queue job", "domain priority delay data contentType headers"},
      {Op::cancel, "queue job", "domain"},
      {Op::worker, "queue|queues|stop", "domain name"},
      {Op::pull, "queue|queues", "domain max wait lease"},
      {Op::done, "receipt|receipts", "data contentType headers"},
      {Op::fail, "receipt", "delay reason snooze dead"},
      {Op::extend, "receipt", "lease progress"},
      {Op::stats, "queue", "domain"},
      {Op::peek, "queue", "domain job state limit page"},
      {Op::retry, "queue", "domain job"},
      {Op::configure, "queue",
       "domain maxAttempts aging paused rate per concurrency backoff timeLimit keepResults"},
      {Op::buckets, "queue count", "domain period replace"},
      {Op::elect, "name", "domain candidate lease wait"},
      {Op::register_ids, "registry set ids", "domain value ephemeral"},
      {Op::unregister_ids, "registry ids", "domain set"},
      {Op::query, "registry where", "domain limit page count"},
      {Op::request, "topic data", "domain contentType headers wait"},
      {Op::reply, "to data", "contentType headers"},
      {Op::schedule, "name queue data cron|every",
       "domain contentType headers timezone priority ttl maxAttempts key unique"},
      {Op::unschedule, "name", "domain"},
      {Op::result, "queue job", "domain wait"},
      {Op::purge, "queue state", "domain"},
      {Op::disconnect, "connection|session", "user"},
  };
  return ops;
}

std::vector<std::string_view> fields_of(Op op) {
  for (const auto& row : public_ops()) {
    if (row.op != op) continue;
    auto names = split_names(row.required, " |");
    for (const auto name : split_names(row.optional, " ")) names.push_back(name);
    return names;
  }
  return {};
}

std::vector<std::string_view> split_names(std::string_view names, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!names.empty()) {
    parts.push_back(names.substr(0, names.find_first_of(separators)));
    names.remove_prefix(std::min(names.size(), parts.back().size() + 1));
  }
  return parts;
}

}  // namespace blaster
