#include <algorithm>

#include "client/cli/actions.hpp"
#include "client/cli/words.hpp"
#include "client/wire/op_fields.hpp"

namespace blaster::cli {
namespace {

template <class T>
Setter keep(T Invocation::*member) {
  return [member](Invocation& invocation, const std::string& word) {
    if constexpr (std::is_same_v<T, bool>) {
      invocation.*member = true;
    } else {
      invocation.*member = word;
    }
  };
}

template <class T, class Convert>
Setter keep(T Invocation::*member, Convert convert) {
  return
      [=](Invocation& invocation, const std::string& word) { invocation.*member = convert(word); };
}

template <class T>
Setter connect_with(T client::Options::*member) {
  return [member](Invocation& invocation, const std::string& word) {
    if constexpr (std::is_same_v<T, bool>) {
      invocation.options.*member = true;
    } else if constexpr (std::is_same_v<T, client::Millis>) {
      invocation.options.*member = duration(word);
    } else if constexpr (std::is_same_v<T, Names>) {
      for (const auto url : split_names(word, ",")) (invocation.options.*member).emplace_back(url);
    } else {
      invocation.options.*member = word;
    }
  };
}

// Builds the table, command by command.
class Table {
 public:
  void group(const char* name) { group_ = name; }

  // `fields` lists the operands as `field:NAME`, and the op's fields that get no option as `field`.
  // The rest become options.
  Command& add(Op op, std::string_view fields, Exit (*run)(Invocation&), const char* summary,
               const char* details) {
    auto& command = add_local(std::string{name_of(op)}, run, summary, details);
    command.op = op;
    auto unnamed = fields_of(op);
    std::erase(unnamed, "domain");
    for (const auto entry : split_names(fields, " ")) {
      const auto parts = split_names(entry, ":");
      std::erase(unnamed, parts[0]);
      if (parts.size() > 1) command.operands.push_back({std::string{parts[1]}, field(parts[0])});
    }
    for (const auto name : unnamed) command.options.push_back(field_option(op, name));
    return command;
  }

  Command& add_local(std::string name, Exit (*run)(Invocation&), const char* summary,
                     const char* details) {
    return commands.emplace_back(Command{.name = std::move(name),
                                         .group = group_,
                                         .summary = summary,
                                         .details = details,
                                         .op = Op::ping,
                                         .run = run});
  }

  std::vector<Command> commands;

 private:
  const char* group_ = "";
};

Command& called(const char* name, Command& command) {
  command.alias = std::exchange(command.name, name);
  return command;
}

void with(Command& command, std::initializer_list<Option> options) {
  command.options.insert(command.options.begin(), options);
}

Option lines_option() {
  return {"--lines", "FILE", "One for each line of FILE that is not blank; - is standard input",
          keep(&Invocation::lines)};
}

Option count_option(const char* help) {
  return {"--count", "N", help, keep(&Invocation::count, positive_number)};
}

Operand program_operand() {
  return {"-- PROGRAM...", [](Invocation& invocation, const std::string& word) {
            invocation.program.push_back(word);
          }};
}

void add_messages(Table& table) {
  const Option raw{"--raw", "", "Put no line break after a payload", keep(&Invocation::raw)};
  const Option topics{"--topics", "", "Put the topic and a tab before each payload",
                      keep(&Invocation::topics)};
  const auto count = count_option("End after N messages");
  table.group("Messages");
  with(called("pub",
              table.add(Op::publish, "topic:TOPIC data:[DATA]", run_write, "Publish a message",
                        "Without DATA, all of standard input is the payload.\n\n"
                        "  blaster pub scores/final 'We win'\n"
                        "  blaster pub logo --content-type image/png < logo.png\n"
                        "  blaster pub radar --lines plots.txt")),
       {lines_option(),
        {"--unconfirmed", "",
         "Keep it in memory only, and ask for no answer: fast, but at most once",
         keep(&Invocation::unconfirmed)}});
  with(
      called("sub", table.add(Op::subscribe, "topic:[TOPIC] sub progress", run_listen,
                              "Print current values, then messages as they come",
                              "In TOPIC, + is one level and # all the rest. Without --domain it "
                              "covers every domain.\n\n"
                              "  blaster sub 'scores/#' --count 10\n"
                              "  blaster sub 'orders/#' --group billing --durable billing\n"
                              "  blaster sub --domain RUGBY_NEWS --durable archive >> scores.txt")),
      {count, topics, raw});
  with(
      table.add(Op::get, "topic:[TOPIC]", run_get, "Print current values",
                "Into a pipe or file, one topic's value is written exactly as it was published.\n\n"
                "  blaster get logo > logo.png\n  blaster get 'scores/#' --history 3 --topics"),
      {topics, raw});
  table.add(Op::erase, "topic:TOPIC", run_call, "Erase a topic", "  blaster erase scores/final");
  auto& forget = table.add(Op::unsubscribe, "sub drop user durable:[DURABLE]", run_unsubscribe,
                           "Delete a durable subscription's position, or a durable group",
                           "  blaster unsubscribe archive --domain RUGBY_NEWS");
  with(forget, {{"--owner", "USER", "Whose it is; for admins", field("user")}});
  with(table.add(Op::send, "to:TO topic:TOPIC data:[DATA]", run_write, "Send a message to one user",
                 "  blaster send client/joe greeting hello\n"
                 "  blaster send /node/heron/client/joe greeting hello"),
       {lines_option()});
  with(table.add(Op::inbox, "stop", run_listen, "Print what was sent to this user",
                 "A message is done once it is printed.\n\n  blaster inbox --user joe --count 1"),
       {count, topics, raw});
}

void add_requests(Table& table) {
  table.add(Op::request, "topic:TOPIC data:[DATA]", run_write,
            "Ask a topic's subscribers, and print the first answer",
            "Without DATA, all of standard input is the payload.\n\n  blaster request time/utc '' "
            "--wait 2s");
  table.add(
      Op::reply, "to:REPLY_TO data:DATA", run_over_http, "Answer a request",
      "REPLY_TO is in the request as sub --json prints it.\n\n  blaster reply \"$reply_to\" 09:30");
  auto& serve = table.add(Op::subscribe,
                          "topic:TOPIC sub initial after since durable latest progress ordered max",
                          run_serve, "Run a program for each request",
                          "The request is the program's standard input. If it ends with status 0, "
                          "its standard output is\n"
                          "the answer. Its environment has BLASTER_TOPIC.\n\n  blaster serve "
                          "time/utc --group clocks -- date -u");
  serve.name = "serve";
  serve.operands.push_back(program_operand());
  with(serve, {count_option("End after N requests")});
}

void add_work_command(Table& table) {
  auto& work = called(
      "work",
      table.add(
          Op::worker, "queues:QUEUE... queue stop", run_work,
          "Run a program for each job or bucket",
          "The payload is the program's standard input, and exit status 0 means done. "
          "Its environment has\nBLASTER_JOB, BLASTER_QUEUE, BLASTER_PRIORITY, "
          "BLASTER_ATTEMPT, BLASTER_FENCE and, where they apply,\nBLASTER_CONTENT_TYPE, "
          "BLASTER_HEADERS, BLASTER_KEY, BLASTER_BUCKET and BLASTER_ITERATION.\n"
          "The last line that it writes to the file $BLASTER_PROGRESS is the job's progress.\n"
          "SIGTERM lets the jobs in hand finish.\n\n"
          "  blaster work encode --jobs 4 -- ./encode.sh"));
  work.operands.push_back(program_operand());
  with(work,
       {{"--jobs", "N", "Run up to N at a time (default 1)",
         keep(&Invocation::jobs, positive_number)},
        count_option("End after N jobs"),
        field_option(Op::pull, "lease"),
        {"--retry-delay", "TIME", "After a failure; it doubles (default: the queue's, or 1s)",
         keep(&Invocation::retry_delay, duration)},
        {"--result", "", "Keep the program's standard output as the job's result",
         keep(&Invocation::keeps_results)},
        {"--snooze-status", "N", "After this exit status a job comes again, and uses no attempt",
         keep(&Invocation::snooze_status, positive_number)},
        {"--dead-status", "N", "After this exit status a job is dead",
         keep(&Invocation::dead_status, positive_number)}});
}

void add_queues(Table& table) {
  table.group("Queues");
  with(table.add(Op::enqueue, "queue:QUEUE data:[DATA]", run_write, "Add a job, and print its id",
                 "Without DATA, all of standard input is the payload.\n\n"
                 "  blaster enqueue encode holiday.mp4 --priority 9\n"
                 "  blaster enqueue encode --lines films.txt --dedupe monday"),
       {lines_option()});
  add_work_command(table);
  table.add(Op::pull, "queues:QUEUE... queue", run_over_http,
            "Lease jobs, and print their receipts",
            "The lease outlives this command.\n\n  blaster pull encode --wait 10s --json");
  table.add(Op::done, "receipts:RECEIPT... receipt", run_call,
            "Finish jobs, or resign a leadership", "  blaster done \"$receipt\"");
  table.add(Op::fail, "receipt:RECEIPT", run_call, "Give a job back for another attempt",
            "  blaster fail \"$receipt\" --delay 1m --reason 'no disk'");
  table.add(Op::extend, "receipt:RECEIPT", run_over_http, "Renew a lease",
            "  blaster extend \"$receipt\" --lease 5m");
  table.add(Op::modify, "queue:QUEUE job:JOB data:[DATA]", run_call, "Change a waiting job",
            "  blaster modify encode \"$job\" --priority 100");
  table.add(Op::cancel, "queue:QUEUE job:JOB", run_call, "Remove a waiting job",
            "  blaster cancel encode \"$job\"");
  table.add(Op::stats, "queue:QUEUE", run_call, "Count a queue's jobs", "  blaster stats encode");
  table.add(Op::peek, "queue:QUEUE job:[JOB]", run_call, "Show jobs without taking them",
            "  blaster peek encode --state dead");
  table.add(Op::retry, "queue:QUEUE job:[JOB]", run_call, "Make dead jobs ready again",
            "  blaster retry encode");
  table.add(Op::result, "queue:QUEUE job:JOB", run_result, "Print a job's result",
            "If it is dead or not finished, standard error says so.\n\n  blaster result encode "
            "\"$job\" --wait 1m");
  with(table.add(Op::purge, "queue:QUEUE state:[STATE]", run_call,
                 "Remove all of a queue's jobs in one state", "  blaster purge encode dead"),
       {field_option(Op::purge, "state")});
}

void add_queue_settings(Table& table) {
  with(table.add(Op::configure, "queue:QUEUE", run_call, "Show or change a queue's settings",
                 "  blaster configure encode --max-attempts 3 --rate 100 --per 1m"),
       {{"--no-paused", "", "Hand out jobs again",
         [](Invocation& invocation, const std::string&) { invocation.request.paused = false; }}});
  const auto configures = [](Command& command) {
    command.op = Op::configure;
    command.operands = {{"QUEUE", field("queue")}};
  };
  configures(table.add_local("pause", run_pause, "Hand out none of a queue's jobs",
                             "  blaster pause encode"));
  configures(table.add_local("resume", run_resume, "Hand out a paused queue's jobs again",
                             "  blaster resume encode"));
  table.add(
      Op::schedule, "name:NAME queue:QUEUE data:[DATA]", run_schedule,
      "Add a job to a queue again and again",
      "  blaster schedule nightly reports sales --cron '30 2 * * *' --timezone Europe/Berlin\n"
      "  blaster schedule sweep cleanup --every 10m");
  table.add(Op::unschedule, "name:NAME", run_call, "End a schedule",
            "  blaster unschedule nightly");
}

void add_coordination(Table& table) {
  table.group("Buckets, elections and registries");
  table.add(Op::buckets, "queue:QUEUE count:COUNT", run_call,
            "Fill a queue with numbered buckets, again each period",
            "  blaster buckets analyse 64 --period 5m\n  blaster work analyse -- ./analyse.sh");
  table.add(Op::elect, "name:NAME", run_over_http, "Show the leader, or stand for election",
            "A leadership lasts until its lease runs out; see extend and done.\n\n"
            "  blaster elect nightly --candidate \"$(hostname)\" --lease 1h && ./report.sh");
  table.add(Op::register_ids, "registry:REGISTRY set:SET ids:ID...", run_register,
            "Add ids to a set",
            "  blaster register users Active ann joe\n"
            "  blaster register users Joined ann --value 2026-03-01");
  table.add(Op::unregister_ids, "registry:REGISTRY ids:ID...", run_call, "Remove ids",
            "  blaster unregister users joe --set Active");
  with(table.add(Op::query, "registry:REGISTRY where:WHERE", run_query, "Print the ids that match",
                 "WHERE is a set's name, or JSON.\n\n"
                 "  blaster query users Joined --from 2026-01-01\n"
                 R"(  blaster query users '{"and":["Active",{"not":"Staff"}]}' --count)"),
       {{"--from", "VALUE", "Only the set's ids with at least this value",
         keep(&Invocation::from, scalar)},
        {"--to", "VALUE", "Only the set's ids with at most this value",
         keep(&Invocation::to, scalar)}});
}

template <class T>
Setter claim(T Claims::*member) {
  return [member](Invocation& invocation, const std::string& word) {
    if constexpr (std::is_same_v<T, Names>) {
      (invocation.claims.*member).push_back(word);
    } else if constexpr (std::is_same_v<T, client::Millis>) {
      invocation.claims.*member = duration(word);
    } else {
      invocation.claims.*member = word;
    }
  };
}

void add_token_command(Table& table) {
  auto& token = table.add_local(
      "token", run_token, "Sign a token with HS256, for trials",
      "The secret is BLASTER_JWT_SECRET, or the first line of --secret-file.\n\n"
      "  export BLASTER_TOKEN=$(blaster token ann --read 'NEWS[scores/#]' --ttl 10m)");
  token.operands = {{"USER", claim(&Claims::user)}};
  token.options = {
      {"--secret-file", "FILE", "Holds the node's security/jwt/secret", keep(&Invocation::file)},
      {"--ttl", "TIME", "Until it expires (default 1h)", claim(&Claims::ttl)},
      {"--read", "RIGHT", "A right to read, as in the settings; may be repeated",
       claim(&Claims::read), true},
      {"--write", "RIGHT", "A right to write; may be repeated", claim(&Claims::write), true},
      {"--issuer", "NAME", "The node's security/jwt/issuer", claim(&Claims::issuer)},
      {"--audience", "NAME", "The node's security/jwt/audience", claim(&Claims::audience)}};
}

void add_administration(Table& table) {
  table.group("Administration");
  table.add(Op::status, "", run_call, "Show a node's links, routes and groups", "  blaster status");
  table.add(Op::ping, "", run_call, "Check that a node answers", "  blaster ping && echo up");
  table.add(Op::hello, "user password token batch binary pieces session linger seq", run_over_http,
            "Show a node's version and limits", "  blaster hello");
  table.add(Op::list, "kind:KIND", run_call, "List what there is of one kind",
            "KIND is queues, schedules, registries, elections, durables, groups, connections or "
            "sessions.\n\n  blaster list queues --domain JOBS");
  with(table.add(Op::disconnect, "user connection:[CONNECTION]", run_call,
                 "End a connection or a lasting session",
                 "It takes a name that list has given.\n\n  blaster disconnect 17"),
       {{"--owner", "USER", "Whose session it is", field("user")}});
  table.add(Op::remove, "", run_call, "Delete a queue or a registry",
            "  blaster delete --queue encode --force");
  table
      .add_local("backup", run_backup, "Copy a running node's store to a file",
                 "FILE appears only once it is whole; - is standard output.\n\n"
                 "  blaster backup heron.db")
      .operands = {{"FILE", keep(&Invocation::file)}};
  auto& passwd = table.add_local(
      "passwd", run_passwd, "Set a password in a users' file",
      "The password is BLASTER_PASSWORD, else asked for, else the first line of standard input.\n"
      "Send the node SIGHUP afterwards.\n\n  blaster passwd users.htpasswd joe");
  passwd.operands = {{"FILE", keep(&Invocation::file)}, {"USER", field("user")}};
  passwd.options = {{"--delete", "", "Remove the user instead", keep(&Invocation::remove)}};
  add_token_command(table);
  table
      .add_local("completion", run_completion, "Print a completion script for bash or zsh",
                 "  source <(blaster completion bash)")
      .operands = {{"SHELL", field("name")}};
}

}  // namespace

const std::vector<Command>& commands() {
  static const auto all = [] {
    Table table;
    add_messages(table);
    add_requests(table);
    add_queues(table);
    add_queue_settings(table);
    add_coordination(table);
    add_administration(table);
    return std::move(table.commands);
  }();
  return all;
}

const std::vector<Option>& common_options() {
  using client::Options;
  static const std::vector<Option> all{
      {"--url", "URL[,URL]", "The nodes to try (default BLASTER_URL, or ws://127.0.0.1:3412)",
       connect_with(&Options::urls), true},
      {"--user", "USER", "Log in as USER (default BLASTER_USER)", connect_with(&Options::user)},
      {"--token-file", "FILE", "Log in with the token in FILE, read again before it expires",
       keep(&Invocation::token_file)},
      {"--domain", "DOMAIN", "The domain of the topic, queue or registry",
       keep(&Invocation::domain)},
      {"--json", "", "Print the protocol's replies and events, one a line",
       keep(&Invocation::json)},
      {"--timeout", "TIME", "Give up on a request after this long (default 15s)",
       connect_with(&Options::timeout)},
      {"--wait-for-node", "", "Keep trying if no node answers at the start",
       connect_with(&Options::wait_for_node)},
      {"--ca", "FILE", "Trust these authorities for wss://, not the system's",
       connect_with(&Options::ca_file)},
      {"--cert", "FILE", "A client certificate", connect_with(&Options::cert_file)},
      {"--key", "FILE", "Its private key", connect_with(&Options::key_file)},
      {"--allow-cleartext", "", "Let a password or token go over ws:// to another machine",
       connect_with(&Options::allow_cleartext)},
  };
  return all;
}

}  // namespace blaster::cli
