#include "client/cli/words.hpp"

#include <boost/json/parse.hpp>
#include <charconv>
#include <ctime>
#include <fstream>
#include <map>

#include "client/wire/request_reader.hpp"

namespace blaster::cli {
namespace {

struct Wording {
  const char* option;
  const char* value;
  const char* help;
};

// By field, or by op and field where the op gives it a meaning of its own.
const std::map<std::string, Wording, std::less<>>& wordings() {
  static const std::map<std::string, Wording, std::less<>> all{
      {"contentType", {"--content-type", "TYPE", "The payload's media type"}},
      {"headers", {"--header", "NAME=VALUE", "A header; may be repeated"}},
      {"meta", {"--meta", "XML", "Markup inside the key, for XPath to match"}},
      {"persistent", {"--transient", "", "Keep it in memory only"}},
      {"retain", {"--no-retain", "", "Do not keep it as the topic's value"}},
      {"ttl", {"--ttl", "TIME", "Expire after this long"}},
      {"priority", {"--priority", "N", "Higher runs first; any 32-bit number (default 0)"}},
      {"publish priority", {"--priority", "N", "0 to 9 (default 5)"}},
      {"send priority", {"--priority", "N", "0 to 9 (default 5); higher is delivered first"}},
      {"dedupe", {"--dedupe", "KEY", "A repeat with the same key has no effect"}},
      {"xpath", {"--xpath", "QUERY", "Only topics whose key matches"}},
      {"initial", {"--no-initial", "", "Do not start with the current values"}},
      {"after", {"--after", "LOG:SEQ", "Start right after this position; may be repeated"}},
      {"since", {"--since", "TIME", "Start with what was published this long ago"}},
      {"durable", {"--durable", "NAME", "The master keeps the position under this name"}},
      {"latest", {"--latest", "", "When behind, take only each topic's newest value"}},
      {"history", {"--history", "N", "Values for each topic, newest first (default 1)"}},
      {"limit", {"--limit", "N", "Print one page of at most N, not all"}},
      {"page", {"--page", "PAGE", "Go on from where --limit stopped"}},
      {"delay", {"--delay", "TIME", "Hold the job back this long"}},
      {"maxAttempts", {"--max-attempts", "N", "Attempts before a job is dead"}},
      {"name", {"--name", "NAME", "The worker's name"}},
      {"max", {"--max", "N", "Take up to N jobs (default 1)"}},
      {"wait", {"--wait", "TIME", "Wait this long for it"}},
      {"lease", {"--lease", "TIME", "How long the job is held without a word (default 30s)"}},
      {"elect lease", {"--lease", "TIME", "How long the leadership lasts (default 10s)"}},
      {"inbox lease", {"--lease", "TIME", "Until a message not printed comes again (default 30s)"}},
      {"reason", {"--reason", "TEXT", "Kept with the job"}},
      {"state", {"--state", "STATE", "ready, delayed, leased or dead"}},
      {"aging", {"--aging", "TIME", "A waiting job gains a point this often; 0 is never"}},
      {"period", {"--period", "TIME", "From one iteration to the next (default 1m)"}},
      {"replace", {"--replace", "", "Change the count or period of existing buckets"}},
      {"candidate", {"--candidate", "NAME", "Stand for election under this name"}},
      {"value", {"--value", "VALUE", "A number or text to range over; '\"7\"' is text"}},
      {"ephemeral", {"--ephemeral", "", "Keep running; the ids go when this command ends"}},
      {"set", {"--set", "SET", "Only from this set (default: from every set)"}},
      {"count", {"--count", "", "Print only how many there are"}},
      {"queue", {"--queue", "QUEUE", "The queue to delete"}},
      {"registry", {"--registry", "REGISTRY", "The registry to delete"}},
      {"publish latest", {"--latest", "", "A newer value may replace it while it waits"}},
      {"publish ephemeral",
       {"--ephemeral", "", "Keep running; it is erased when this command ends"}},
      {"group", {"--group", "NAME", "Share the messages with others who give this name"}},
      {"unsubscribe group", {"--group", "NAME", "Delete this durable group instead"}},
      {"ordered", {"--ordered", "", "In a group, keep each topic with one member"}},
      {"subscribe max", {"--max", "N", "In a durable group, hold at most N (default 1000)"}},
      {"request wait", {"--wait", "TIME", "Wait this long for an answer (default 5s)"}},
      {"at", {"--at", "WHEN", "Due then: 2030-01-31T09:00, with Z or +01:00 unless local"}},
      {"key", {"--job-key", "KEY", "One key's jobs run in turn. Without --cert, --key will do"}},
      {"unique", {"--unique", "VALUE", "Make no job while an unfinished one has this value"}},
      {"cron", {"--cron", "LINE", "Minute, hour, day of month, month and day of week"}},
      {"timezone", {"--timezone", "ZONE", "For --cron, such as Europe/Berlin (default UTC)"}},
      {"every", {"--every", "TIME", "From one job to the next"}},
      {"paused", {"--paused", "", "Hand out no jobs"}},
      {"rate", {"--rate", "N", "Start at most N jobs in each --per; 0 is no limit"}},
      {"per", {"--per", "TIME", "The span of --rate (default 1s)"}},
      {"concurrency", {"--concurrency", "N", "Run at most N jobs at a time; 0 is no limit"}},
      {"backoff", {"--backoff", "TIME", "The delay after a first failure; it doubles"}},
      {"timeLimit", {"--time-limit", "TIME", "A job comes back if it runs longer; 0 is no limit"}},
      {"keepResults", {"--keep-results", "TIME", "How long a result is kept (default 1d)"}},
      {"data", {"--result", "DATA", "The job's result"}},
      {"progress", {"--progress", "VALUE", "How far the job is: a number or text"}},
      {"snooze", {"--snooze", "", "Use no attempt"}},
      {"dead", {"--dead", "", "Give the job up"}},
      {"session", {"--session", "NAME", "End this lasting session instead"}},
      {"force", {"--force", "", "Even if it is not empty"}},
  };
  return all;
}

Where where_of(const std::string& word) {
  if (!word.starts_with('{')) return {.set = word};
  RequestReader reader;
  const auto body = R"({"registry":"","where":)" + word + '}';
  if (const auto fault = reader.read_body(Op::query, body)) usage_error(fault->message);
  return *reader.request().where;
}

template <class T>
void set_member(T& member, std::string_view name, const std::string& word) {
  if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::optional<std::string>>) {
    member = word;
  } else if constexpr (std::is_same_v<T, bool>) {
    member = name != "progress";  // The flag of that name is the client's own business.
  } else if constexpr (std::is_same_v<T, std::optional<bool>>) {
    member = name == "paused";  // The others are on by default.
  } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
    const std::string_view kind = wordings().find(name)->second.value;
    if (kind == "WHEN") {
      member = wall_time(word);
    } else {
      member = kind == "TIME" ? duration(word).count() : whole_number(word);
    }
  } else if constexpr (std::is_same_v<T, Names>) {
    member.push_back(word);
  } else if constexpr (std::is_same_v<T, Headers>) {
    const auto equals = word.find('=');
    if (equals == std::string::npos) usage_error('"' + word + "\" is not of the form NAME=VALUE");
    member.push_back({word.substr(0, equals), word.substr(equals + 1)});
  } else if constexpr (std::is_same_v<T, std::vector<Position>>) {
    const auto colon = word.rfind(':');
    if (colon == std::string::npos) usage_error('"' + word + "\" is not of the form LOG:SEQ");
    member.push_back(
        {word.substr(0, colon), static_cast<Seq>(whole_number(word.substr(colon + 1)))});
  } else if constexpr (std::is_same_v<T, std::optional<Scalar>>) {
    member = scalar(word);
  } else if constexpr (std::is_same_v<T, std::optional<Where>>) {
    member = where_of(word);
  }
}

}  // namespace

std::int64_t whole_number(const std::string& word) {
  std::int64_t number = 0;
  const auto* last = word.data() + word.size();
  const auto [end, failure] =
      std::from_chars(word.data() + (word.starts_with('+') ? 1 : 0), last, number);
  if (failure != std::errc{} || end != last) usage_error('"' + word + "\" is not a whole number");
  return number;
}

std::int64_t positive_number(const std::string& word) {
  const auto number = whole_number(word);
  if (number < 1) usage_error("the number must be 1 or more");
  return number;
}

client::Millis duration(const std::string& word) {
  static const std::map<std::string_view, double> units{{"", 1},    {"ms", 1},    {"s", 1e3},
                                                        {"m", 6e4}, {"h", 3.6e6}, {"d", 8.64e7}};
  constexpr double kLongest = 3e12;  // Some ninety years.
  double number = 0;
  const auto* last = word.data() + word.size();
  const auto [end, failure] = std::from_chars(word.data(), last, number, std::chars_format::fixed);
  const auto unit = units.find({end, last});
  const auto millis = unit == units.end() ? -1 : number * unit->second;
  if (failure != std::errc{} || !(millis == 0 || (millis >= 1 && millis < kLongest))) {
    usage_error('"' + word + "\" is not a time; write 250ms, 30s, 5m, 2h or 1d");
  }
  return std::chrono::round<client::Millis>(std::chrono::duration<double, std::milli>{millis});
}

std::int64_t wall_time(const std::string& word) {
  if (word.find_first_not_of("0123456789") == std::string::npos) return whole_number(word);
  for (const std::string zone : {"%z", ""}) {
    for (const std::string form : {"%FT%T", "%F %T", "%FT%R", "%F %R", "%F"}) {
      std::tm parts{};
      const char* end = strptime(word.c_str(), (form + zone).c_str(), &parts);
      if (end == nullptr || *end != '\0') continue;
      const std::chrono::year_month_day day{std::chrono::year{parts.tm_year + 1900},
                                            std::chrono::month(parts.tm_mon + 1),
                                            std::chrono::day(parts.tm_mday)};
      if (!day.ok()) continue;
      const auto offset = parts.tm_gmtoff;
      parts.tm_isdst = -1;
      return std::int64_t{zone.empty() ? std::mktime(&parts) : timegm(&parts) - offset} * 1000;
    }
  }
  usage_error('"' + word +
              "\" is not a date and time; write 2030-01-31T09:00:00Z, or milliseconds since 1970");
}

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string first_line_of(const std::string& path) {
  std::string line;
  if (!std::getline(std::ifstream{path}, line)) {
    usage_error("cannot read " + path + "; check that it exists and is not empty");
  }
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

Scalar scalar(const std::string& word) {
  boost::system::error_code failure;
  const auto value = boost::json::parse(word, failure);
  if (value.is_number()) return {.number = std::strtod(word.c_str(), nullptr)};
  return {.text = value.is_string() ? std::string{value.get_string()} : word};
}

Setter field(std::string_view name) {
  return [name](Invocation& invocation, const std::string& word) {
    Request::fields(invocation.request, [&](unsigned, std::string_view each, auto& member) {
      if (each == name) set_member(member, name, word);
    });
  };
}

Option field_option(Op op, std::string_view name) {
  const auto own = wordings().find(std::string{name_of(op)} + ' ' + std::string{name});
  const auto& wording = own != wordings().end() ? own->second : wordings().at(std::string{name});
  const Setter count_only = [](Invocation& invocation, const std::string&) {
    invocation.request.count = 1;
  };
  return {wording.option, wording.value, wording.help, name == "count" ? count_only : field(name),
          name == "headers" || name == "after"};
}

}  // namespace blaster::cli
