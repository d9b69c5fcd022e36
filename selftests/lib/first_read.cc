// SPDX-License-Identifier: GPL-2.0
// Follows the example in docs/library.md, and plays its peer.
#include <arpa/inet.h>
#include <string.h>

int main()
{
	sockaddr_in address = { AF_INET, htons(7100), { htonl(INADDR_LOOPBACK) }, {} };
	int listener = socket(AF_IBS, SOCK_STREAM, 0), client = socket(AF_IBS, SOCK_STREAM, 0);
	static char text[] = "read by RDMA";
	ibs_buffer copy;

	if (bind(listener, (sockaddr *)&address, sizeof(address)) || listen(listener, 1) ||
	    connect(client, (sockaddr *)&address, sizeof(address)))
		return 1;
	if (offer(accept(listener, nullptr, nullptr), text, sizeof(text)) || fetch(client, &copy))
		return 2;
	return strcmp(static_cast<char *>(copy.data), text) ? 3 : 0;
}
