#include "broker/replica/group_record.hpp"

#include <boost/json.hpp>
#include <iterator>
#include <sstream>

namespace blaster::replica {

Names GroupRecord::members() const {
  Names names;
  names.reserve(in_sync.size());
  for (const auto& replica_id : in_sync) names.push_back(replica_id.member);
  return names;
}

std::string to_text(const GroupRecord& record) {
  boost::json::object in_sync;
  for (const auto& replica_id : record.in_sync) in_sync[replica_id.member] = replica_id.token;
  return boost::json::serialize(boost::json::object{{"term", record.term},
                                                    {"leader", record.leader},
                                                    {"inSync", in_sync},
                                                    {"id", record.id},
                                                    {"version", record.version},
                                                    {"forming", record.forming},
                                                    {"recovered", record.recovered}});
}

std::optional<GroupRecord> parse_record(std::string_view text) try {
  const auto json = boost::json::parse(text);
  GroupRecord record;
  record.id = json.at("id").to_number<std::uint64_t>();
  record.version = json.at("version").to_number<std::uint64_t>();
  record.term = json.at("term").to_number<Term>();
  record.leader = json.at("leader").as_string();
  record.forming = json.at("forming").as_bool();
  record.recovered = json.at("recovered").to_number<Term>();
  for (const auto& replica_id : json.at("inSync").as_object()) {
    record.in_sync.push_back({replica_id.key(), replica_id.value().to_number<std::uint64_t>()});
  }
  std::ranges::sort(record.in_sync);
  if (record.id == 0) return std::nullopt;
  return record;
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<Names> parse_recovery_order(const std::string& text) {
  std::istringstream words{text};
  std::string verb;
  if (!(words >> verb) || verb != "recover") return std::nullopt;
  return Names(std::istream_iterator<std::string>{words}, std::istream_iterator<std::string>{});
}

}  // namespace blaster::replica
