// Blaster's JSON protocol. It relies on the compact form that a node writes, and but for jobs on no
// order of members: it takes an event or reply apart only if that is not laid out like the last of
// its kind.

#include <deque>

#include "test/bench/load/client.hpp"
#include "test/bench/load/json_text.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

class JsonClient final : public Client {
 public:
  JsonClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::text},
        domain_{options.domain.empty() ? "" : R"(,"domain":")" + options.domain + '"'} {
    ask(R"("hello","batch":)", options.per_frame > 1 ? "true" : "false",
        options.token.empty() ? "" : R"(,"token":")" + options.token + '"', "}\n");
  }

  void ping() override { ask(R"("ping"})", "\n"); }

  void subscribe(std::string_view prefix, bool wildcard) override {
    ask(R"("subscribe","initial":false,"domain":")", options_.domain, R"(","sub":")",
        std::to_string(++subscriptions_), R"(","topic":")", prefix, wildcard ? "/#" : "",
        options_.members > 0 ? R"(","group":"g")" : "\"",
        options_.ordered ? R"(,"ordered":true)" : "", "}\n");
    events_.resize(traffic_.shapes().size());
  }

  void enqueue(std::string_view queue, std::uint64_t number) override {
    ask(R"("enqueue")", domain_, R"(,"queue":")", queue, R"(","data":)");
    append_payload(number);
    append_all(frame_, "}\n");
  }

  void enqueue_keyed(std::uint64_t key, bool holds) override {
    ask(R"("enqueue")", domain_, R"(,"queue":")", kName, R"(","data":"","key":")",
        std::to_string(key), holds ? R"(","delay":3600000})" : R"("})", "\n");
  }

  void work(std::size_t /*jobs*/) override {
    if (!pulling_) pull();
  }

 private:
  static constexpr std::string_view kPullId = "1";
  static constexpr std::string_view kDoneId = "2";

  std::string encode_publish(const Shape& shape) const override {
    return concat(R"({"op":"publish")", confirms() ? concat(R"(,"id":1)", Stencil::kSerial) : "",
                  options_.confirmed && !options_.persistent ? R"(,"persistent":false)" : "",
                  domain_, publish_members(shape), "}\n");
  }

  std::string encode_payload(const Shape& shape) const override {
    return json_string(shape.payload);
  }

  void ask(const auto&... op_and_members) {
    append_all(frame_, R"({"id":0,"op":)", op_and_members...);
    ++awaited_;
  }

  void pull() {
    append_all(frame_, R"({"id":)", kPullId, R"(,"op":"pull","wait":30000)", domain_,
               R"(,"queue":")", kName, R"(","max":)",
               std::to_string(options_.workers > 1 ? 1 : options_.window), "}\n");
    pulling_ = true;
  }

  void parse(std::string_view& bytes) override {
    while (!bytes.empty()) {
      bytes.remove_prefix(take_object(bytes));
      if (bytes.starts_with('\n')) bytes.remove_prefix(1);
    }
  }

  // Returns the size of the first object.
  std::size_t take_object(std::string_view bytes) {
    if (awaited_ > 0 && confirmation_.begins(bytes, {})) {
      --awaited_;
      return confirmation_.size();
    }
    if (constexpr std::string_view kEnqueued = R"({"op":"ok","id":0,"state":"committed","job":")";
        bytes.starts_with(kEnqueued)) {
      --awaited_;
      return bytes.find('}', kEnqueued.size()) + 1;
    }
    if (constexpr std::string_view kPulled = R"({"op":"ok","id":1,"jobs":[)";
        bytes.starts_with(kPulled)) {
      return kPulled.size() + finish(bytes.substr(kPulled.size()));
    }
    if (awaited_ > 0 || events_.empty()) return take_reply(JsonParts{bytes});
    const auto stamp = next_delivery(bytes);
    auto& stencil = events_[stamp.shape];
    if (!stencil.begins(bytes, stamp)) {
      const JsonParts event{bytes};
      if (event["op"] != R"("message")") unexpected(event.text());
      stencil = learn_event(event, traffic_.shapes()[stamp.shape]).value_or(Stencil{});
      if (!stencil.begins(bytes, stamp)) wrong_delivery(event.text());
    }
    return stencil.size();
  }

  std::size_t take_reply(const JsonParts& reply) {
    if (reply["op"] != R"("ok")") unexpected(reply.text());
    if (reply["id"] == kPullId) unexpected(reply.text());
    if (reply["id"] == kDoneId) {
      finished_ += finishing_.front();
      finishing_.pop_front();
    } else {
      --awaited_;
      if (reply["id"].size() > Stencil::kSerial.size()) confirmation_ = learn_reply(reply);
    }
    return reply.text().size();
  }

  // Compares each payload where it stands, as the other brokers' clients do. Returns the size of
  // the jobs, with the end of their reply.
  std::size_t finish(std::string_view jobs) {
    append_all(frame_, R"({"id":)", kDoneId, R"(,"op":"done","receipts":[)");
    auto rest = jobs;
    auto& count = finishing_.emplace_back();
    for (; count == 0 || rest.starts_with(','); ++count) {
      if (!take_until(rest, R"("data":)")) unexpected(jobs);
      rest.remove_prefix(accept_job_at(rest));
      const auto receipt =
          take_until(rest, R"("receipt":")") ? take_until(rest, "\"") : std::nullopt;
      if (!receipt || !take_until(rest, "}")) unexpected(jobs);
      append_all(frame_, "\"", *receipt, "\",");
    }
    if (!rest.starts_with("]}")) unexpected(jobs);
    frame_.back() = ']';
    append_all(frame_, "}\n");
    pull();
    return jobs.size() - rest.size() + 2;
  }

  std::string domain_;
  std::size_t subscriptions_ = 0;
  std::vector<Stencil> events_;  // By shape.
  Stencil confirmation_;         // Of a publish.
  bool pulling_ = false;
  std::deque<std::size_t> finishing_;  // How many jobs each unanswered `done` names.
};

}  // namespace

std::unique_ptr<Client> connect_json(const Options& options, const Traffic& traffic,
                                     std::size_t port) {
  return std::make_unique<JsonClient>(options, traffic, port);
}

}  // namespace blaster::bench
