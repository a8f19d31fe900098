#include "tools/serve/address.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include "tools/base64.h"

namespace longreach::tools {
namespace {

// The text is only parsed. No socket is made.
bool is_public(const char* text) {
  if (sockaddr_in four{.sin_family = AF_INET}; inet_pton(AF_INET, text, &four.sin_addr) == 1)
    return tools::is_public(reinterpret_cast<const sockaddr&>(four));
  sockaddr_in6 six{.sin6_family = AF_INET6};
  EXPECT_EQ(inet_pton(AF_INET6, text, &six.sin6_addr), 1) << text;
  return tools::is_public(reinterpret_cast<const sockaddr&>(six));
}

TEST(Address, OfThisMachineOrItsNetworksIsNotPublic) {
  for (const char* text : {"0.0.0.0",
                           "10.255.255.255",
                           "100.64.0.0",
                           "100.127.255.255",
                           "127.0.0.1",
                           "127.9.9.9",
                           "169.254.169.254",
                           "172.16.0.0",
                           "172.31.255.255",
                           "192.168.1.1",
                           "198.19.0.1",
                           "224.0.0.1",
                           "255.255.255.255",
                           "::",
                           "::1",
                           "::10.0.0.1",
                           "::ffff:127.0.0.1",
                           "64:ff9b::a9fe:a9fe",
                           "64:ff9b:1::1",
                           "2001::1",
                           "2001:db8::1",
                           "2002:c0a8:101::1",
                           "fc00::1",
                           "fd00:ec2::254",
                           "fe80::1",
                           "ff02::1"})
    EXPECT_FALSE(is_public(text)) << text;
  EXPECT_FALSE(tools::is_public(sockaddr{.sa_family = AF_UNIX}));
}

TEST(Address, JustOutsideThoseIsPublic) {
  for (const char* text :
       {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "128.0.0.0", "169.255.0.0",
        "172.15.255.255", "172.32.0.0", "192.169.0.0", "223.255.255.255", "::ffff:11.0.0.0", "64:ff9b::b00:0",
        "2001:200::1", "2002:b00:0::1", "2a00::1"})
    EXPECT_TRUE(is_public(text)) << text;
}

TEST(Base64, TakesEachSpelling) {
  for (const std::string bytes : {"", "\xFB", "\xFB\xFF", "\xFB\xFF\xFE", "whale"})
    EXPECT_EQ(from_base64(to_base64(bytes)), bytes);
  EXPECT_EQ(to_base64("\xFB\xFF"), "+/8=");
  for (const char* text : {"+/8=", "+/8", "-_8", "+/\r\n8=\n"}) EXPECT_EQ(from_base64(text), "\xFB\xFF");
  for (const char* text : {"A", "A=AA", "AA*A"}) EXPECT_FALSE(from_base64(text)) << text;
}

}  // namespace
}  // namespace longreach::tools
