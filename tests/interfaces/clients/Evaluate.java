import java.io.File;
import java.util.List;
import org.openapitools.client.ApiClient;
import org.openapitools.client.api.DatasetsApi;
import org.openapitools.client.api.QualityApi;
import org.openapitools.client.model.*;

/** Uploads a table to a service, evaluates a claim about it, and prints the verdict. */
public class Evaluate {
  public static void main(String[] arguments) throws Exception {
    ApiClient client = new ApiClient().setBasePath(arguments[0]).setReadTimeout(120_000);
    DatasetInfo upload = new DatasetsApi(client).uploadDataset(new File(arguments[1]) /* options */);
    EvaluateRequest request = new EvaluateRequest()
        .table(new TableReferenceOrValuesByName(new TableReference().dataset(upload.getId())))
        .label(new ArrayOrString("label"))
        .prediction(new ArrayOrString("guess"))
        .claims(List.of(new ClaimOrString("accuracy >= 0.9")));
    EvaluateResult result = new QualityApi(client).runEvaluate(request, "wait=100").getResult();
    System.out.println(result.getPassed() + " " + result.getClaims().get(0).getVerdict());
  }
}
