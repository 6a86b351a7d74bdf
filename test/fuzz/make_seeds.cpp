// Writes the first inputs of the fuzzers whose formats are not text.
//
//   fuzz_seeds REQUESTS.json CORPUS_FOLDER

#include <zlib.h>

#include <filesystem>
#include <fstream>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "test/fuzz/fuzz_node.hpp"
#include "test/fuzz/mqtt_seeds.hpp"
#include "test/support/words.hpp"

namespace blaster::test {
namespace {

// What frodo sends heron while both serve the requests.
std::string as_link_bytes(const Names& requests) {
  FuzzNode heron{"heron"};
  FuzzNode frodo{"frodo"};
  std::string bytes;
  for (const auto& request : requests) {
    for (int exchange = 0; exchange < 4; ++exchange) {
      const auto sent = frodo.take_link_output();
      bytes += sent;
      heron.receive_from_link(sent);
      frodo.receive_from_link(heron.take_link_output());
    }
    heron.serve(request, Syntax::json);
    frodo.serve(request, Syntax::json);
  }
  return bytes;
}

std::string socket_conversation() {
  using namespace xmlblaster;
  const std::vector<std::pair<std::string_view, MsgUnit>> calls{
      {"connect",
       {"<qos><securityService type='htpasswd' version='1.0'><![CDATA[<user>joe</user>"
        "<passwd>secret</passwd>]]></securityService><session name='joe/1' timeout='9000'/>"
        "<persistent/><queue relating='callback'><callback type='SOCKET'/></queue></qos>"}},
      {"subscribe", {"<qos><history numEntries='2'/></qos>", "<key queryType='XPATH'>//a</key>"}},
      {"publish",
       {"<qos><priority>7</priority><persistent/><expiration lifeTime='500'/>"
        "<clientProperty name='n' type='int'>1</clientProperty></qos>",
        "<key oid='t' contentMime='text/plain'><a/></key>", "hello"}},
      {"publishOneway", {"<qos><destination>joe</destination></qos>", "<key oid='p'/>", "hi"}},
      {"get", {"<qos><filter type='GnuRegexFilter'>h.*</filter></qos>", "<key oid='t'/>"}},
      {"unSubscribe", {"<qos/>", "<key oid='t'/>"}},
      {"erase", {"<qos/>", "<key oid='t'/>"}},
      {"ping", {"<qos/>"}},
      {"disconnect", {"<qos/>"}}};
  std::string bytes;
  for (const auto& [method, unit] : calls) {
    std::string body;
    append_unit(body, unit);
    append_frame(bytes, {Frame::Type::invocation, "1", method, "", body});
  }
  return bytes;
}

std::string deflated(const std::string& plain) {
  auto size = compressBound(plain.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(plain.data()), plain.size());
  return packed.substr(0, size);
}

void write_seeds(const std::filesystem::path& source, const std::filesystem::path& corpus) {
  Names requests;
  std::ifstream file{source};
  for (std::string line; std::getline(file, line);) requests.push_back(line);
  const auto write = [&](const char* fuzzer, const std::string& name, const std::string& bytes) {
    std::filesystem::create_directories(corpus / fuzzer);
    std::ofstream{corpus / fuzzer / name, std::ios::binary} << bytes;
  };
  write("binary", source.stem(), as_frames(words(requests)));
  write("link", source.stem(), as_link_bytes(requests));
  write("mqtt", "v311", mqtt_conversation(false));
  write("mqtt", "v5", mqtt_conversation(true));
  write("socket", "plain", socket_conversation());
  write("socket", "zlib-stream", deflated(socket_conversation()));
}

}  // namespace
}  // namespace blaster::test

int main(int count, char** arguments) {
  if (count != 3) return 2;
  blaster::test::write_seeds(arguments[1], arguments[2]);
}
