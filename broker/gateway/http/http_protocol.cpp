#include "broker/gateway/http/http_protocol.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <fstream>

#include "broker/console/assets.hpp"
#include "broker/gateway/http/metrics.hpp"
#include "broker/gateway/http/origin_check.hpp"
#include "broker/gateway/mqtt/mqtt_protocol.hpp"
#include "broker/gateway/native/client_protocol.hpp"
#include "broker/gateway/peer/link_handshake.hpp"
#include "broker/gateway/peer/peer_connector.hpp"
#include "broker/net/network.hpp"
#include "broker/store/sqlite_disk.hpp"
#include "client/wire/text.hpp"

namespace blaster {
namespace {

constexpr std::string_view kApiPrefix = "/v1/";
constexpr std::size_t kDownloadStep = 256 * kKiB;
// Time for a long poll to get the jobs that were ready when it came.
constexpr Millis kReadyJobsTime{250};

unsigned http_status_of(Code code) {
  switch (code) {
    case Code::bad_request:
      return 400;
    case Code::unauthenticated:
      return 401;
    case Code::forbidden:
      return 403;
    case Code::not_found:
      return 404;
    case Code::conflict:
    case Code::stale_lease:
      return 409;
    case Code::too_large:
      return 413;
    case Code::full:
      return 507;
    case Code::unavailable:
      return 503;
    case Code::timeout:
      return 504;
  }
  return 500;
}

// A reverse proxy may leave its own prefix in the path.
bool is_link(const HttpHead& request) { return request.path().ends_with(kLinkPath); }

// What can be refused before the login.
Fault check_upgrade(const HttpHead& request, const Config& config) {
  const auto key = from_base64(request.field(kKeyField).value_or(""));
  if (request.method != "GET" || !request.lists("Connection", "upgrade") || !key ||
      key->size() != kWebSocketKeyBytes) {
    return Error{Code::bad_request,
                 "a WebSocket upgrade is a GET with Connection: Upgrade and a Sec-WebSocket-Key"};
  }
  const auto path = request.path();
  if (is_link(request)) return check_link_request(request, config);
  if (path == "/" || path == "/ws") return {};
  if (path == "/mqtt" && request.lists(kProtocolField, mqtt::kSubprotocol)) return {};
  return Error{Code::not_found, "there is no WebSocket at this path; connect to /ws"};
}

// Answers a checked request and replaces the connection's protocol, or does nothing and says why.
Fault accept_upgrade(const HttpHead& request, bool logged_in, Connection& connection,
                     Services& services) {
  const bool link = is_link(request);
  const bool binary = request.lists(kProtocolField, frames::kSubprotocol);
  const bool mqtt = !link && !binary && request.lists(kProtocolField, mqtt::kSubprotocol);
  const bool compress = link && request.lists(kCompressField, kZlib);
  if (auto fault = link ? check_link_login(connection) : Fault{}) return fault;

  HttpHead head{.status = kSwitchingProtocols, .fields = upgrade_fields()};
  head.fields.push_back({kAcceptField, websocket_accept(request.field(kKeyField).value_or(""))});
  if (binary) head.fields.push_back({kProtocolField, std::string{frames::kSubprotocol}});
  if (mqtt) head.fields.push_back({kProtocolField, std::string{mqtt::kSubprotocol}});
  if (link) head.fields.push_back({kNodeField, connection.network().config().node_id});
  if (compress) head.fields.push_back({kCompressField, kZlib});
  connection.send(serialize(head));

  if (link) connection.mark_as_link();
  // An earlier request on this connection may have logged in; that does not carry over.
  if (!logged_in) connection.log_out();
  connection.speak(
      link   ? services.links.accept(connection, compress)
      : mqtt ? mqtt::serve_mqtt_websocket(connection, services.mqtt)
             : serve_client(connection, services, binary ? Format::binary : Format::json));
  connection.pause(false);
  return {};
}

class HttpProtocol final : public Protocol {
 public:
  HttpProtocol(Connection& connection, Services& services)
      : connection_{connection}, services_{services}, timeout_{loop(), [this] { on_timeout(); }} {}

  std::string_view name() const override { return "http"; }

  void receive(std::string_view& bytes) override {
    // Reading goes on during a long poll, to notice a hang-up; only a further request stops it.
    if (stage_ == Stage::working || stage_ == Stage::sending) return connection_.pause(true);
    if (stage_ == Stage::idle) {
      stage_ = Stage::head;
      parser_ = HttpParser::for_request();
      timeout_.after(Millis{config().limits.handshake_millis});
    }
    if (const auto fault = parser_->read(bytes)) {
      const bool large_head = fault->code == Code::too_large;
      return refuse(*fault, large_head ? 431 : 400);
    }
    if (stage_ == Stage::body) return take_body();
    if (parser_->has_head()) route();
  }

  bool awaits_drain() const override { return stage_ == Stage::sending; }

  void drained() override {
    if (connection_.backlog() >= kDownloadStep) return;
    if (!backup_) return finish();
    std::string piece(kDownloadStep, '\0');
    backup_->read(piece.data(), static_cast<std::streamsize>(piece.size()));
    piece.resize(static_cast<std::size_t>(backup_->gcount()));
    connection_.send(piece);
    if (backup_->bad()) return connection_.abort("cannot read the backup");
    if (backup_->eof()) finish();
  }

  // A client that has shut down its sending side looks like one that has gone. It is answered, but
  // a long poll is cut short, or it might take a job for nobody.
  bool outlasts_input() override {
    if ((stage_ != Stage::working && stage_ != Stage::sending) || !parser_->complete())
      return false;
    parser_->head.keep_alive = false;
    input_ended_ = true;
    if (stage_ == Stage::working && polls_since_) timeout_.at(*polls_since_ + kReadyJobsTime);
    return true;
  }

  void turn_away(const Error& reason) override {
    if (stage_ == Stage::idle || stage_ == Stage::sending) return;
    parser_->head.keep_alive = false;
    // A request that the core already has may yet take effect.
    if (call_ && reason.code == Code::unavailable) return refuse({Code::timeout, reason.message});
    refuse(reason, reason.code == Code::timeout ? 408 : 0);
  }

 private:
  enum class Stage { idle, head, body, working, sending };

  Network& network() const { return connection_.network(); }
  Loop& loop() const { return network().loop(); }
  const Config& config() const { return network().config(); }
  const HttpHead& request() const { return parser_->head; }

  void route() {
    stage_ = Stage::working;
    timeout_.cancel();
    if (auto fault = check_unambiguous(request())) {
      parser_->head.keep_alive = false;
      return refuse(*fault);
    }
    const auto path = request().path();
    const bool upgrade = request().lists("Upgrade", "websocket");
    // Nodes may know this one by any name, and a browser's upgrade always has an Origin.
    if (!upgrade || !is_link(request()) || request().field("Origin")) {
      if (auto fault = check_host(request(), connection_)) return refuse(*fault);
      if (auto fault = check_origin(request(), connection_)) return refuse(*fault);
      if (const auto origin = request().field("Origin")) allowed_origin_ = *origin;
    }
    if (path == "/healthz" && reads()) return respond(200, "text/plain", "ok\n");
    if (path == "/readyz" && reads()) return serve_readiness();
    if (auto fault = connection_.identify_caller(request())) return refuse(*fault);
    if (auto fault = connection_.check_privacy()) return refuse(*fault);
    if (request().method == "OPTIONS") return allow_cross_origin();
    if (upgrade) return route_upgrade();
    if (path.starts_with(kApiPrefix)) return route_op(path.substr(kApiPrefix.size()));
    if (!reads()) return refuse_method("GET, HEAD");
    if (path == "/metrics") return log_in([this] { serve_metrics(); });
    if (path == "/backup") return log_in([this] { serve_backup(); });
    serve_asset(path);
  }

  bool reads() const { return request().method == "GET" || request().method == "HEAD"; }

  void log_in(std::function<void()> then) {
    auto done = [this, then = std::move(then)](const Fault& fault) {
      if (fault) return refuse(*fault);
      const auto allowance = connection_.login().allowance;
      const auto too_fast = allowance ? allowance->check_rate(loop().now()) : Fault{};
      if (!too_fast) return then();
      extra_fields_.push_back({"Retry-After", "1"});
      refuse(*too_fast, 429);
    };
    const auto authorization = request().field("Authorization");
    if (const auto token = bearer_token(authorization.value_or(""))) {
      return connection_.log_in_with_token(std::string{*token}, std::move(done));
    }
    auto basic = authorization ? from_authorization(*authorization) : BasicLogin{};
    if (!basic) {
      return refuse({Code::unauthenticated,
                     "give the user and password as Authorization: Basic, or a token as Bearer"});
    }
    connection_.log_in(std::move(basic->user), std::move(basic->password), std::move(done));
  }

  // Upgrades.

  void route_upgrade() {
    if (!parser_->complete()) return refuse({Code::bad_request, "an upgrade has no body"});
    if (is_link(request())) extra_fields_.push_back({kNodeField, config().node_id});
    if (request().field("Sec-WebSocket-Version") != kWebSocketVersion) {
      extra_fields_.push_back({"Sec-WebSocket-Version", kWebSocketVersion});
      return refuse({Code::bad_request, "this node speaks WebSocket version 13"}, 426);
    }
    if (auto fault = check_upgrade(request(), config())) return refuse(*fault);
    const bool says_hello_later = network().broker().policy().requires_login() &&
                                  !is_link(request()) && !request().field("Authorization") &&
                                  !connection_.shows_certificate();
    if (!says_hello_later) return log_in([this] { upgrade(true); });
    if (auto fault = network().check_capacity()) return refuse(*fault);
    upgrade(false);
  }

  void upgrade(bool logged_in) {
    if (auto fault = accept_upgrade(request(), logged_in, connection_, services_)) refuse(*fault);
  }

  // The API.

  void route_op(std::string_view name) {
    const auto op = op_named(name);
    if (!op) {
      return refuse({Code::bad_request, fmt::format("there is no op \"{}\"; the path is /v1/<op>, "
                                                    "as in /v1/publish",
                                                    name)});
    }
    if (request().method != "POST") return refuse_method("POST");
    op_ = *op;
    log_in([this] {
      if (auto fault = check_body_size()) return refuse(*fault);
      if (parser_->complete()) return call();
      if (request().lists("Expect", "100-continue")) connection_.send(serialize({.status = 100}));
      stage_ = Stage::body;
      await_progress();
      connection_.pause(false);
    });
  }

  Fault check_body_size() {
    const auto size = std::max(request().content_length.value_or(0), parser_->body.size());
    const auto& limits = config().limits;
    if (size > kSmallRequestBytes) {
      const auto& policy = network().broker().policy();
      if (auto fault = check_large_request(policy, connection_.login())) return fault;
    }
    if (size <= max_request_bytes(limits)) return connection_.hold_input(parser_->body.size());
    return Error{Code::too_large,
                 fmt::format("a body may have {} bytes and a payload {} (limits/messageBytes); "
                             "send less at a time",
                             max_request_bytes(limits), limits.message_bytes)};
  }

  void take_body() {
    if (auto fault = check_body_size()) return refuse(*fault);
    if (parser_->complete()) call();
  }

  void call() {
    stage_ = Stage::working;
    timeout_.cancel();
    if (!may_have_large_reply(op_)) return start_call();
    auto& time = network().reading_time();
    if (time.used_up()) return time.wait_first(lifetime_.guard([this] { call(); }));
    time.spend([this] { start_call(); });
  }

  void start_call() {
    const auto fault = services_.reader.read_body(op_, parser_->body);
    std::string{}.swap(parser_->body);
    connection_.hold_input(0);
    if (fault) return refuse(*fault);
    if (op_ == Op::pull && services_.reader.request().wait > 0) {
      polls_since_ = loop().now();
      if (input_ended_) timeout_.after(kReadyJobsTime);
    }
    call_ = std::make_unique<OneShotRequest>(loop(), network().broker(), connection_.login(),
                                             std::move(services_.reader.request()),
                                             [this](const Reply& reply) { take_reply(reply); });
  }

  void take_reply(const Reply& reply) {
    if (!may_have_large_reply(op_)) return answer(reply);
    network().reading_time().spend([&] { answer(reply); });
  }

  // Pages and files.

  void serve_readiness() {
    auto fault = network().broker().check_ready();
    if (!fault) fault = network().check_capacity();
    respond(fault ? 503 : 200, "text/plain", fault ? fault->message + '\n' : "ok\n");
  }

  void serve_metrics() {
    if (network().broker().policy().is_visitor(connection_.login())) {
      return refuse({Code::unauthenticated, "visitors are not shown the metrics; log in"});
    }
    scrape_ = std::make_unique<MetricsScrape>(
        network(), connection_.login(), [this](const Result<std::string>& text) {
          text ? respond(200, kMetricsType, *text) : refuse(text.error());
        });
  }

  void serve_backup() {
    if (request().method != "GET") return refuse_method("GET");
    if (!network().broker().policy().is_admin(connection_.login())) {
      return refuse({Code::forbidden,
                     "a backup holds all domains; only users named in "
                     "security/admins may take one"});
    }
    if (!services_.backup.expired()) {
      return refuse({Code::conflict, "another backup is in progress; try again when it is over"});
    }
    auto file = std::make_shared<std::ifstream>();
    services_.backup = file;
    auto send = lifetime_.guard(
        [this, file](const Fault& fault) { fault ? refuse(*fault) : send_backup(file); });
    // The copy is removed even if the client has gone.
    services_.disk.backup([send, file](const Result<std::string>& path) mutable {
      if (!path) return send(path.error());
      file->open(*path, std::ios::binary | std::ios::ate);
      std::remove(path->c_str());
      send(*file ? Fault{}
                 : Error{Code::unavailable, "the node cannot open its copy of the store"});
    });
  }

  void send_backup(const std::shared_ptr<std::ifstream>& file) {
    backup_ = file;
    send_head(200, "application/vnd.sqlite3", static_cast<std::uint64_t>(file->tellg()));
    file->seekg(0);
    stage_ = Stage::sending;
    await_progress();
  }

  void serve_asset(std::string_view path) {
    const auto asset = console::find_asset(path);
    if (!asset) {
      return refuse({Code::not_found,
                     "there is no such page; this node has /, /ws (a WebSocket), "
                     "/v1/<op>, /healthz, /readyz, /metrics and /backup"});
    }
    extra_fields_.push_back(
        {"Content-Security-Policy", std::string{console::kContentSecurityPolicy}});
    respond(200, asset->content_type, asset->bytes);
  }

  void allow_cross_origin() {
    extra_fields_.push_back({"Access-Control-Allow-Methods", "GET, POST"});
    extra_fields_.push_back({"Access-Control-Allow-Headers", "Authorization, Content-Type"});
    respond(200, "text/plain", {});
  }

  // Responses.

  void refuse_method(const std::string& allowed) {
    extra_fields_.push_back({"Allow", allowed});
    refuse({Code::bad_request, fmt::format("this path takes {}; ops are POST /v1/<op>", allowed)},
           405);
  }

  void refuse(const Error& error, unsigned status = 0) {
    network().broker().count_refusal(error.code);
    answer(refusal(error), status);
  }

  void answer(const Reply& reply, unsigned status = 0) {
    if (status == 0) status = reply.error ? http_status_of(reply.error->code) : 200;
    if (status == 401) challenge();
    std::string body;
    json::append(body, reply);
    respond(status, "application/json", body += '\n');
  }

  // A page whose token has expired must not make the browser ask for a password.
  void challenge() {
    const bool bearer = bearer_token(request().field("Authorization").value_or("")).has_value();
    extra_fields_.push_back(
        {"WWW-Authenticate", bearer || config().security.htpasswd.empty()
                                 ? R"(Bearer realm="Blaster")"
                                 : R"(Basic realm="Blaster", charset="UTF-8")"});
  }

  void respond(unsigned status, std::string_view type, std::string_view body) {
    send_head(status, type, body.size());
    if (request().method != "HEAD") connection_.send(body);
    if (connection_.backlog() < kDownloadStep || !request().keep_alive) return finish();
    stage_ = Stage::sending;
    await_progress();
  }

  void send_head(unsigned status, std::string_view type, std::uint64_t size) {
    // After a body that was not read, there is no telling where the next request starts.
    parser_->head.keep_alive &= parser_->complete();
    HttpHead head{.status = status,
                  .fields = std::exchange(extra_fields_, {}),
                  .keep_alive = request().keep_alive,
                  .content_length = size};
    head.fields.push_back({"Content-Type", std::string{type}});
    head.fields.push_back({"Cache-Control", "no-store"});
    head.fields.push_back({"X-Content-Type-Options", "nosniff"});
    if (head.keep_alive) head.fields.push_back({"Connection", "keep-alive"});
    if (!allowed_origin_.empty()) {
      head.fields.push_back({"Access-Control-Allow-Origin", std::exchange(allowed_origin_, {})});
    }
    connection_.send(serialize(head));
  }

  // The core may be calling, through turn_away(), but only on a connection that then closes.
  void finish() {
    if (!request().keep_alive) return connection_.close();
    stage_ = Stage::idle;
    parser_.reset();
    call_.reset();
    polls_since_.reset();
    scrape_.reset();
    backup_.reset();
    connection_.hold_input(0);
    connection_.forget_token();
    connection_.renew_deadline();
    await_progress();
    connection_.pause(false);
  }

  void await_progress() {
    connection_.note_life();
    timeout_.after(config().client_timeout);
  }

  void end_poll() {
    call_.reset();
    Reply nothing;
    nothing.jobs.emplace();
    answer(nothing);
  }

  void on_timeout() {
    if (!connection_.open()) return;
    if (stage_ == Stage::working && polls_since_) return end_poll();
    const auto left = config().client_timeout - connection_.silence();
    if (stage_ != Stage::head && left > Duration::zero()) return timeout_.after(left);
    connection_.turn_away({Code::timeout, "the request took too long to arrive; send it again"});
  }

  Connection& connection_;
  Services& services_;
  Stage stage_ = Stage::idle;
  std::unique_ptr<HttpParser> parser_;  // Null while idle.
  Op op_{};
  bool input_ended_ = false;
  std::optional<Instant> polls_since_;  // While the call is a `pull` that may wait.
  Headers extra_fields_;                // For the next response.
  std::string allowed_origin_;
  Timer timeout_;
  std::unique_ptr<OneShotRequest> call_;
  std::unique_ptr<MetricsScrape> scrape_;
  std::shared_ptr<std::ifstream> backup_;
  Lifetime lifetime_;
};

}  // namespace

std::unique_ptr<Protocol> serve_http(Connection& connection, Services& services) {
  return std::make_unique<HttpProtocol>(connection, services);
}

}  // namespace blaster
