// A scripted test double for a model, quick enough to measure agents by. It prints its port.
//
// POST /script takes {"steps": [{"tool", "arguments", "expect"}], "answer", "delay_ms", "pids"},
// and returns what the last script saw. Any other POST is for Chat Completions. A conversation gets
// its answer only if each tool's result has held what its step expects.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>
#include <string>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/crypto/digest.h"

namespace deft::bench {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::use_awaitable;
using asio::ip::tcp;

// The text after the last of `needle`, and how many there are.
std::pair<std::string_view, size_t> AfterLast(std::string_view text, std::string_view needle) {
  size_t count = 0;
  while (const void* found = memmem(text.data(), text.size(), needle.data(), needle.size())) {
    text.remove_prefix(static_cast<const char*>(found) - text.data() + needle.size());
    ++count;
  }
  return {text, count};
}

std::string Completion(json::object message, bool streams) {
  message["role"] = "assistant";
  json::object choice = {{"index", 0}};
  choice["finish_reason"] = message.contains("tool_calls") ? "tool_calls" : "stop";
  choice[streams ? "delta" : "message"] = std::move(message);
  json::object reply = {{"id", RandomId("reply-")}, {"model", "scripted-test-double"}};
  reply["choices"].emplace_array().emplace_back(std::move(choice));
  reply["usage"] = {{"prompt_tokens", 100}, {"completion_tokens", 10}, {"total_tokens", 110}};
  return streams ? fmt::format("data: {}\n\ndata: [DONE]\n\n", json::serialize(reply))
                 : json::serialize(reply);
}

class Script {
 public:
  explicit Script(json::value script = {}) : script_(std::move(script)) {}

  std::chrono::milliseconds delay() const {
    return std::chrono::milliseconds(CountOf(Member(script_, "delay_ms")));
  }

  std::string Report() const {
    return json::serialize(json::object{{"sizes", sizes_}, {"cpu_ns", cpu_ns_}});
  }

  // It parses nothing: a quoted key cannot occur inside a JSON string.
  json::object Answer(std::string_view request) {
    Note(request.size());
    const json::array& steps = ArrayOf(Member(script_, "steps"));
    const auto [results, taken] = AfterLast(request, R"("tool_calls":)");
    if (taken > steps.size() ||
        (taken > 0 &&
         AfterLast(results, StringOf(Member(steps[taken - 1], "expect"))).second == 0)) {
      return {{"content", fmt::format("A wrong result: {}", results.substr(0, 600))}};
    }
    if (taken == steps.size()) return {{"content", Member(script_, "answer")}};
    json::object call = {{"index", 0}, {"id", fmt::format("call_{}", taken)}, {"type", "function"}};
    call["function"] = {{"name", Member(steps[taken], "tool")},
                        {"arguments", json::serialize(Member(steps[taken], "arguments"))}};
    json::object message = {{"content", nullptr}};
    message["tool_calls"].emplace_array().emplace_back(std::move(call));
    return message;
  }

 private:
  // The CPU that the script's `pids` have used, as each request comes.
  void Note(size_t request_bytes) {
    sizes_.emplace_back(request_bytes);
    int64_t sum = 0;
    for (const json::value& pid : ArrayOf(Member(script_, "pids"))) {
      clockid_t clock{};
      timespec used{};
      if (clock_getcpuclockid(static_cast<pid_t>(CountOf(pid)), &clock) == 0)
        clock_gettime(clock, &used);
      sum += used.tv_sec * 1'000'000'000 + used.tv_nsec;
    }
    cpu_ns_.emplace_back(sum);
  }

  json::value script_;
  json::array sizes_;
  json::array cpu_ns_;
};

// Until the client hangs up, which throws.
asio::awaitable<void> Converse(tcp::socket socket, Script& script) {
  socket.set_option(tcp::no_delay(true));
  boost::beast::flat_buffer buffer;
  buffer.reserve(16 * kKiB);
  while (true) {
    http::request_parser<http::string_body> parser;
    parser.body_limit(64 * kMiB);
    co_await http::async_read(socket, buffer, parser, use_awaitable);
    const std::string& request = parser.get().body();
    const bool streams = AfterLast(request, R"("stream":true)").second > 0;
    std::string body;
    if (parser.get().target() == "/script") {
      body = std::exchange(script, Script(json::parse(request))).Report();
    } else {
      body = Completion(script.Answer(request), streams);
      if (script.delay().count() > 0)
        co_await asio::steady_timer(socket.get_executor(), script.delay())
            .async_wait(use_awaitable);
    }
    const std::string response =
        fmt::format("HTTP/1.1 200 OK\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n{}",
                    streams ? "text/event-stream" : "application/json", body.size(), body);
    co_await asio::async_write(socket, asio::buffer(response), use_awaitable);
  }
}

asio::awaitable<void> Listen(Script& script) {
  const auto executor = co_await asio::this_coro::executor;
  tcp::acceptor acceptor(executor, {asio::ip::address_v4::loopback(), 0});
  fmt::print("{}\n", acceptor.local_endpoint().port());
  std::fflush(stdout);
  while (true) {
    tcp::socket socket = co_await acceptor.async_accept(use_awaitable);
    asio::co_spawn(executor, Converse(std::move(socket), script), asio::detached);
  }
}

}  // namespace
}  // namespace deft::bench

int main() {
  deft::bench::Script script;
  boost::asio::io_context loop(1);
  boost::asio::co_spawn(loop, deft::bench::Listen(script), [](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  });
  loop.run();
}
