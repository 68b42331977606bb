AWSTemplateFormatVersion: "2010-09-09"
Description: The firewall, the head's role and the launch template that farm's cluster.yaml names.

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may open SSH, such as 203.0.113.7/32.
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/([89]|[12]\d|3[0-2])'
    ConstraintDescription: must be your own address or network, such as 203.0.113.7/32
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: The parameter that names an Ubuntu image with Python 3.14 and NVIDIA's driver.
    Default: /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-26.04/latest/ami-id
  DiskGigabytes:
    Type: Number
    Default: 200
  Vpc:
    Type: String
    Description: Leave it empty for the region's default VPC.
    Default: ""

Conditions:
  DefaultVpc: !Equals [!Ref Vpc, ""]

Resources:
  # The group that Ray makes for itself opens SSH to the world, whatever rules it is given.
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from one network, and anything between the nodes
      VpcId: !If [DefaultVpc, !Ref AWS::NoValue, !Ref Vpc]
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshFrom}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt Firewall.GroupId
      SourceSecurityGroupId: !GetAtt Firewall.GroupId
      IpProtocol: "-1"

  Node:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: !Sub ${AWS::StackName}-node
      LaunchTemplateData:
        ImageId: !Ref Image
        SecurityGroupIds: [!GetAtt Firewall.GroupId]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: !Ref DiskGigabytes, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

  # Ray's own role has all of EC2 and S3. This one starts, tags and ends this cluster's instances.
  # It cannot pass a role, so workers have none.
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: List
                Effect: Allow
                Action: [ec2:DescribeInstances]
                Resource: "*"
              - Sid: Start
                Effect: Allow
                Action: [ec2:RunInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {aws:RequestTag/ray-cluster-name: !Ref AWS::StackName}
              - Sid: StartWith
                Effect: Allow
                Action: [ec2:RunInstances]
                Resource:
                  # Any, because a running head keeps its image when a deploy picks a newer one.
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/${Node}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Firewall.GroupId}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
              - Sid: TagAtStart
                Effect: Allow
                Action: [ec2:CreateTags]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {ec2:CreateAction: RunInstances}
              - Sid: TagAndEnd
                Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals: {aws:ResourceTag/ray-cluster-name: !Ref AWS::StackName}
              - Sid: FirstSpotRequest
                Effect: Allow
                Action: [iam:CreateServiceLinkedRole]
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*
                Condition:
                  StringEquals: {iam:AWSServiceName: spot.amazonaws.com}
  Head:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: !Sub ${AWS::StackName}-head
      Roles: [!Ref HeadRole]
