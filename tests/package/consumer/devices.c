/* Says why there is no GPU, which shows how far the search for its module got. */
#include <kiln/kiln.h>

int main(void)
{
    kiln_device_info devices[2];
    kiln_error why_no_gpu;
    kiln_device_list(devices, 2, &why_no_gpu);
    puts(why_no_gpu.message);
    return 0;
}
